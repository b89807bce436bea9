//! What can be wrong with a `wire` or a `link`.

crate::codes! {
    SCHEMA = "E0701", "a `.proto` file cannot be used",
"A `grpc` wire names `.proto` files or descriptor sets. They and their imports are looked for beside
the file that declares the wire, and then in each `-I` folder. The well-known types are built in.

The files must be proto2 or proto3. They need only the services, messages and fields that the wire
reads, so a short copy with the right names and numbers will do.";

    UNKNOWN_METHOD = "E0702", "no such method",
"`request Service.Method` names a method in the wire's schema files. Write the package before the
service if two packages have a service of one name.";

    BAD_PATTERN = "E0703", "a path template or a line's pattern is ill-formed",
"A path starts with `/`. `*` or `{name}` stands for one segment, and `**` or `{name=**}` at the end
for all the rest. The query is no part of it: write `if \"uploads\" in query`.

In a line's pattern, `{name}` takes text up to whatever the pattern has next, so two cannot touch.";

    BAD_STATUS = "E0704", "no such status",
"On `grpc` a status is a name such as `ABORTED`. On `http` and `lines` it is three digits, and `x`
stands for any in the last places: `404`, `40x`, `4xx`. A refusal's status is from 400 to 599.
On `thrift` it is an exception that the method declares.";

    WRONG_FORMAT = "E0705", "this kind of wire has no such thing",
"Every wire has `session`, `retry`, `undo`, `write` and bindings. `host signed` is for `http`, `refuse` for
`http` and `lines`, and `server greets`, `busy`, `continued`, `acknowledge` and `after` for `lines`, and
`service` for `thrift`.

Mappings read `body` on `thrift`, that and `header` on `grpc` and `http`,
`query` and `path` in an HTTP request, `line` on `lines`,
`status` in a reply, and `connection` and `stream` anywhere.

A role that is called over `lines` or `thrift` cannot be called over a second wire.";

    REPEATED = "E0706", "something is said twice",
"A wire's name, each of its settings, each clause of a binding, each field's mapping and the link
between two roles can be given only once.";

    UNKNOWN_NAME = "E0707", "no such wire, role, label or field",
"A link names two roles of a protocol and a declared wire. A binding names a label that is sent
between linked roles, and its braces name fields of that message, `session` or `retry`.";

    UNBOUND = "E0708", "a message has no binding",
"Every message between two linked roles needs a binding in their wire. Otherwise the proxy would
never see it, and would blame its sender for the silence. Add one of

    label = request …;
    label = reply other_label;";

    AMBIGUOUS = "E0709", "two bindings cannot be told apart",
"The proxy finds a message's label and its sender from the call alone. Where two labels or two
senders use one call, say how they differ. One binding may go without an `if`, and takes the rest:

    bid from Alice = request Auction.Bid if header[\"x-bidder\"] == \"alice\";
    bid from Bob = request Auction.Bid;

Replies differ by `status` too.";

    BAD_REPLY = "E0710", "a reply has no request to answer",
"`label = reply other` needs `other` to be bound as a request that goes the opposite way between the
same two roles. A label cannot be a request in one binding and a reply in another.

`reply Service.Method` is for a method that streams, and `reply connection` for the greeting of a
`lines` server. Only such messages, which answer no request, can say `opens`.";

    NO_SESSION = "E0711", "nothing says which session a message belongs to",
"Give the wire a key, as in `session = header[\"x-session-id\"];`, or give one to the binding, as in
`{ session = body.id }`. A request needs none if its reply has one: the key is then born there.

A key is a string, an integer or bytes.";

    BAD_FIELD = "E0712", "a field has no source of a fitting type",
"A payload's field is read from the body's field of the same name, unless the binding maps it:

    book = request Provider.Book { card = body.payment.card };

Any protobuf integer fits `int` and `uint`, an enum fits `int` or `string`, and a message fits a
record whose fields it has.";

    SECRET_KEY = "E0713", "a key is made from a secret",
"Session keys and retry keys appear in records, traces and the store, where a `secret` never may.
Use another value as the key, or leave `secret` off the field.";

    IDL = "E0715", "a `.thrift` file cannot be used",
"A `thrift` wire names IDL files. Each is looked for beside the file that names or includes it, and
then in each `-I` folder. They need only the services, structs and fields that the wire reads, so a
short copy with the right names and ids will do.";

    IRREVERSIBLE = "E0716", "a mapping does not work in reverse",
"A proxy that translates makes each message from its payload, so it must know what to put in each
place that the binding reads. It works that out for a plain field, header or parameter, for a
conversion, a default or a record of those, for arithmetic with a constant, and for conditions such
as `\"uploads\" in query` and `header[\"x\"] == \"y\"`. For anything else, `write` says it:

    greet = request POST \"/greet\" { name = body.first + \" \" + body.last }
      write { body.first = name.split(\" \")[0], body.last = name.split(\" \")[1] };

Its values can read the message's fields, `session` and `retry`.";

    NO_SOURCE = "E0717", "the receiver needs a value that nothing gives",
"A proxy that translates must fill each `{name}` of a path or a line, and each field that the schema
marks `required`. Map a field of the message to it, or give it a value:

    book = request Provider.book write { body.order.currency = \"EUR\" };

A session has the same key on both wires. So if one has it born in a reply, the other must too.";

    UNWRITABLE = "E0718", "a proxy cannot write this",
"A proxy that translates makes unary gRPC calls, HTTP requests, Thrift calls and commands of one
line. It does not translate gRPC streams, a labelled greeting, a command that an `after` rule names
or a `lenient` wire, nor a value of a type that it knows only by name.

It cannot choose `connection`, `stream` or a header that frames the message, such as
`content-length`.";

    UNLINKED = "W0714", "no link uses a wire or a binding",
"A wire has no effect until `link A, B over WIRE;` says which roles speak it. Each pair of roles
needs a link of its own.";
}

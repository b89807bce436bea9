crate::codes! {
    UNKNOWN_NAME = "E0810", "a component names something that is not there",
"A component plays a role of a protocol in its own file or in one that it imports. If several have
that role, say which: `component Old plays Buyer in Order`. Its wires must be declared, and its
peers must be roles of that protocol.

`reorder`, `drop` and `answer` name messages that the component or a peer sends. `insert` and `map`
name messages that one of them receives, with the fields that it expects. Add `to ROLE` or
`from ROLE` where a label is not enough.";

    CONTRADICTION = "E0811", "a component says two things that do not go together",
"Each component has a name of its own, speaks one wire with each peer, and has at most one
`insert`, `map` and `answer` for a message. One with `no proxy;` has nothing to translate for it,
so it must speak what its links speak, in its role's order. Likewise, only one `on violation` may
be the narrowest for a message.";

    NO_SOURCE = "E0812", "a field has no source",
"Each field that a receiver expects comes from the sender's field of the same name. Where the
sender has none, give a value in the component:

    map item(sku = code, count = 1);
    insert hello(version = 1);

A `map` reads the message's own fields by name. Both can read another message, as `login.token`.";

    MISFIT = "E0813", "a value cannot become the field that it is for",
"A field keeps its type across a proxy, except that `int`, `uint` and `double` convert to each
other, inside lists, maps and records too. A value that would change on the way is a `payload`
violation. Records convert by their fields' names. For anything else, write the conversion:

    map item(sku = string(sku));

A proxy cannot read an opaque type, so it cannot translate one either.";

    NO_MEDIATOR = "E0814", "no mediator can make a component play its role",
"A mediator follows the role on the network and the component's own order beside it. By itself it
only holds messages: those to or from one peer stay in order, and none is made up, lost or
answered. The component must declare the rest:

    reorder address, item;         // these may change places
    insert hello(version = 1);     // the proxy may send this
    insert standard() as default;  // even where that decides a choice
    drop ping;                     // the proxy may discard this
    answer address with 200 \"{}\";  // it may acknowledge this call before passing it on

On every run, both sides must go on or end, and every held message must be passed on or dropped.
The error shows a run on which that fails.";

    OUT_OF_REACH = "E0815", "a mediator is past a limit",
"A mediator reorders one sequence of messages, so where a role or a component has `many`, `par` or
`anytime`, the component must keep the role's order. Its wire and fields may still differ.

The search for a mediator looks at up to 100,000 positions for each size of buffer, and takes
orders of up to about 5,000 different messages in a row. A mediator has at most 56 buffers, one for
each peer and direction, and 64 reads of one message for another.";

    BAD_ANSWER = "E0816", "a call cannot be answered this way",
"`answer` acknowledges a call: a request that is not on a stream, and that has no labelled reply
at that point. To make up a labelled reply, `insert` it.

    answer ping with 200 \"{}\";   // http: a success or a redirect, and a body
    answer noop with 250 \"OK\";   // lines: one line
    answer ping;                 // grpc: the empty message

If a call may get either a labelled reply or a plain acknowledgement, the other side must bind the
same labels as replies to it. Otherwise a proxy cannot tell that no label will come.";

    NO_EFFECT = "W0817", "part of a component has no effect",
"- An `insert` or a `drop` is a permission, which the mediator uses only where it must.
- A proxy checks the clauses of the role, not those of a component's local protocol.
- A component's guarantees are about what it sends. Where a mediator changes values or their order,
  the network sees something else, so the proxy keeps its checks.
- A component is checked against a protocol, so its file must have one or import one.";

    NOTHING_STARTS = "W0818", "nothing starts a mediator's session",
"The role speaks first, with a message that the proxy inserts, and the component waits. A proxy
learns of a session from its first message, so unless a peer or the broker starts the session,
neither side will ever move.";

    UNCHECKED = "W0819", "no proxy checks a clause",
"The sender's proxy checks each clause, and the receiver's checks those whose values and clocks it
knows. If the sender has `no proxy` or `guarantees` the clause, and the receiver cannot check it or
has no proxy either, a message that breaks the clause gets through. `sessc check --report` shows
who checks what.";
}

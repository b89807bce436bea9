//! The diagnostics about expressions.

crate::codes! {
    BAD_LITERAL = "E0501", "a literal that cannot be read",
"Numbers are written `7`, `0x1f`, `7u` or `0.5`, and an `int` has 64 bits. A duration is a number
and one of the units `ns`, `us`, `ms`, `s`, `m`, `h` and `d`, as in `200ms` or `1h30m`.

A string takes CEL's escapes, such as `\\n`, `\\\"` and `\\u00e9`. Write a pattern as a raw string, in
which a backslash is itself: `r\"\\d+\"`.";

    TOO_DEEP = "E0502", "an expression with too many levels",
"An expression has at most 32 levels. A chain of `&&`, or of `||`, counts as one level however long
it is, but each `+` in a chain counts. Add many terms with `[a, b, c].sum()`.";

    UNKNOWN_NAME = "E0503", "an unknown name in an expression",
"A guard reads the fields of its own message, those of earlier messages, and variables. A wire
mapping reads the parts of a call, such as `body` and `header`. A name that is none of these has
no value.";

    UNKNOWN_FIELD = "E0504", "no such field",
"`x.name` needs a record that has the field `name`, or a map with string keys. A record literal
names each field at most once, and those that it leaves out are zero.";

    MISMATCH = "E0505", "an expression of the wrong type",
"Every expression has one type, known before any message arrives. A guard is a `bool`, and both
sides of an operator have the same type, except that numbers of any two types can be compared.

Convert with `int(x)`, `uint(x)`, `double(x)`, `string(x)`, `bytes(x)`, `duration(x)` or
`timestamp(x)`. To make a duration from a number of seconds, write `x * 1s`.";

    BAD_CALL = "E0506", "no such function, or the wrong arguments for it",
"The functions are a subset of CEL's, and each takes arguments of fixed types. The macros `all`,
`exists`, `exists_one`, `map` and `filter` first take a name for the item:

    flights.exists(f, f.number == flight)";

    BAD_PATTERN = "E0507", "a pattern that cannot be used",
"The argument of `matches` is a constant regular expression in RE2's syntax, without Unicode classes
such as `\\p{L}`. It is compiled once, so no peer can choose it. It matches anywhere in the text
unless it is anchored with `^` and `$`.";

    ALWAYS_FAILS = "E0508", "a constant that cannot be computed",
"This part of the expression reads no value and fails, as `1 / 0` and `duration(\"soon\")` do. It
would fail in the same way for every message.";

    OPAQUE = "E0509", "an expression reads a value of an opaque type",
"sessc knows an opaque type only by its name, so it neither decodes nor compares its values. Give
the field a built-in type, a record type or a message of a `.proto` file.";
}

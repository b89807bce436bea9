//! The diagnostics of the `refinements` plugin.

crate::codes! {
    SENDER_CANNOT_KNOW = "E0520", "the sender cannot know a value that its guard reads",
"A sender has to be able to keep to its guard, so it must know every value in it. A role knows a
value if it took part in every message that can have set it, and knew all that the `set` read.

Send the value to this role first, or put the guard on a message whose sender knows it.";

    MAY_BE_UNSET = "E0521", "a value that may not have been sent yet",
"A guard can read a field of an earlier message only if every way to the guard passes a message with
that field. What a run of `many` receives is its own, and is gone when the run ends.

To keep a value that may never come, or one from inside a run, declare a `var` and `set` it.";

    AMBIGUOUS = "E0522", "a name that can mean two things",
"A name means a field of the message itself, a variable, or the latest earlier field of that name. It
is ambiguous if it is both a variable and a field of the message, if the earlier fields differ in
type, or if parallel blocks both bring it, since either may be the later.

Rename one of them. A wire mapping can keep the name that is on the wire.";

    BAD_VARIABLE = "E0523", "a variable that is declared wrongly",
"`var name: type = constant;` stands at the start of a protocol's body, and each name is declared
once. The value is a constant because every role has to know it before any message.";

    BAD_LIMIT = "E0524", "a limit that is missing or wrong",
"A proxy keeps each session's variables, so a list or a map says how many items it may hold:

    var seen: map<string, bool> = {} limit 1000;

A message that would pass the limit is refused. Other types take no limit.";

    BAD_SET = "E0525", "a `set` that cannot be carried out",
"`set` writes a variable that `var` declared: the whole of it, or one key of a map. The `set`s of one
message all read the values from before it, so only one of them can write a whole variable.";

    BAD_LOOP_VARIABLES = "E0526", "loop variables that do not match their `rec`",
"`rec X [n<A, B>: int = 0]` declares variables, naming roles of the protocol, and `continue X [n + 1]`
gives a new value for each of them, in order. A plain `continue X` keeps their values.";

    UNSATISFIABLE = "E0527", "a guard that nothing satisfies",
"It is proved that this message can never pass: its guard contradicts itself, or the guards and
`set`s on every way to it. Correct the guard, or remove the branch.";

    MAY_BE_STUCK = "W0521", "a choice where every guard can be false",
"With the values shown, the role that chooses has no message that it may send, whatever it puts in
the payload, and whatever it then does is a violation. The run lists the messages that bear on those
values.

Add a branch for the missing case, or rule the values out by a guard where they first come.";

    BROKEN_INVARIANT = "W0522", "a loop variable that can leave its type",
"A refinement on a loop variable must hold on entry and at each `continue`. With the values shown it
does not, and the message before the `continue` is then refused. Add a guard that keeps it true.";

    LEFT_TO_RUN_TIME = "N0520", "a question about guards that is left to run time",
"sessc tries to prove that something satisfies each guard, and that a choice whose branches all have
guards can always go on. It decides linear arithmetic, equality, sizes and short lists. It leaves
open what needs a pattern, a string function, a map's contents, many rounds of a loop, or the order
of overlapping runs.

Nothing is wrong, and proxies check these guards like any other.";

    RACE = "W0520", "a guard that only its sender can check",
"The guard reads a variable that another message sets, and the two messages can cross on the network.
The receiver may then hold another value than the sender did, and would refuse a correct message.
So it leaves this part of the guard to the sender's proxy.

To have both ends check it, keep the value in the run's own payload, or let the runs end first.";
}

//! The diagnostics of the `timing` plugin.

crate::codes! {
    UNKNOWN_CLOCK = "E0601", "a clock that nothing resets",
"A clock exists because some message has `reset t`. Put that on the message from which the time is to
run, or write `within`, which runs from the sender's previous event.";

    BAD_BOUND = "E0602", "a `when` that is not a bound on one clock",
"`when` compares one clock with a duration, by `<`, `<=`, `>` or `>=`. Join bounds with `&&`:

    when t >= 1s && t <= ttl * 1s

The duration is a constant or is computed from values, and never from another clock. No message
arrives at an exact instant, so there is no `==`. For alternatives, use a `choice`.";

    SENDER_CANNOT_TIME = "E0603", "the sender cannot know the clock in its guard",
"Only the two ends of a message restart their clock on its `reset`. A role knows a clock if it took
part in every message that can have been the last to reset it.

Reset a clock on a message that this role sends or receives.";

    TOLERANCE_TWICE = "E0604", "a file sets `tolerance` twice",
"A file has one tolerance, which holds for all of its protocols. Remove one of the two lines.";

    CANNOT_BE_MET = "E0605", "a deadline that cannot be met",
"It is proved that this message is never on time: its bounds contradict each other, or the bounds of
the messages before it have always used up its time. Correct the bounds, or reset the clock later.";

    MAY_BE_TOO_LATE = "W0602", "a role that can be due to act when it cannot",
"Every message of the run shown keeps to its bounds, and yet this role is left with no time at which
it may send. Its proxy then blames it for a delay that is not its own.

Bound the messages before it with `within`, reset the clock later, or add a branch for being late.
A clock that a loop never resets passes any deadline in the end.";

    LEFT_TO_RUN_TIME = "N0601", "a question about deadlines that is left to run time",
"sessc tries every schedule of the protocol to prove that each role can always meet its bounds. It
leaves open the bounds that depend on a value, deadlines that span parallel blocks, and protocols
with more than 32 clocks or with too many schedules.

Nothing is wrong, and proxies check these bounds like any other.";

    UNCLEAR_EXPIRY = "E0610", "the roles cannot agree on when the session expires",
"A session expires with no message, so every role must work out the moment for itself. A message
has at most one `expires after`, and every role of the protocol sends or receives it:

    granted(ttl: duration) from Server to Client, Auditor expires after ttl;";

    NOTHING_BEFORE = "W0601", "a `within` with no event to run from",
"`within` runs from the sender's previous event in the same run. The first message of a session or of
a run has none, and may never come at all, so nothing is checked.

To limit the time between runs, or since an event outside them, use `reset` and `when`.";
}

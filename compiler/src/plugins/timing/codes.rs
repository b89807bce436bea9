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

    NOTHING_BEFORE = "W0601", "a `within` with no event to run from",
"`within` runs from the sender's previous event in the same run. The first message of a session or of
a run has none, and may never come at all, so nothing is checked.

To limit the time between runs, or since an event outside them, use `reset` and `when`.";
}

crate::codes! {
    UNKNOWN_NAME = "E1301", "a response property names something that is not there",
"A property names a protocol after `in`, one of its roles after `at`, and messages that it has. With
`at`, each message is one that the role sends or receives. Each property has a name of its own, and
`by` names properties of the same protocol that stand earlier in the file, so no proof rests on itself.";

    NO_RESPONSE = "E1302", "a trigger can go without a response",
"After the run that is shown, no response comes: the protocol ends, a role waits for an open one, or
the guards of every message that could come next are false. A response whose `where` is false does not
count.

Add the missing response to that path, list what does happen there after `or`, or narrow the trigger
with `if`. For an open role, say what it is trusted to do with `assume response`, and name that after `by`.";

    ENDLESS = "E1303", "a loop can put off the response for ever",
"The cycle that is shown can repeat without end, and no response is in it. If a count should end the
loop, guard the loop with it and name it after `variant`. If a role is trusted to leave in the end, name
the message by which it does after `fair`. The verdict then lists that as an assumption.";

    UNENFORCEABLE = "E1304", "no proxy can enforce this deadline",
"`within` has the property enforced by each proxy that sees the trigger and all the responses, so it needs
a global protocol and such a role. The messages must lie all outside `many` and `anytime`, or all in the same
block, and the conditions may read only fields that are not secret. Without `within`, the property
can still be proved.";
}

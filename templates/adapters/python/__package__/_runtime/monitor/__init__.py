"""The meaning of a protocol, with no I/O and no clock of its own."""

"""The language of guards: a typed subset of CEL."""

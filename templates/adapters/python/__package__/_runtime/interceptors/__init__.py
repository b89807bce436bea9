"""The monitor around existing `grpcio` programs."""

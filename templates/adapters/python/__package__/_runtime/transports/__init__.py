"""The session wire, over gRPC and in memory."""

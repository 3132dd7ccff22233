"""The gRPC surface: thin servicers over the store and the feed."""

"""Graph analytics: the `GraphBackend` protocol, its two implementations and their algorithms."""

"""`scripts/bench router-soak`: a million routed requests to trivial models, through faults."""

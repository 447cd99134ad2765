"""`scripts/bench gpu`: check that a GPU reads as the CPU does, then measure it."""

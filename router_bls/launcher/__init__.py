"""Start a real Triton server, and leave nothing behind when it stops."""

"""Dynamic model routing for NVIDIA Triton Inference Server."""

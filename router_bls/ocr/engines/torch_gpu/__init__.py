"""ONNX graphs on torch. It is meant for a GPU, and is tested on torch's CPU device."""

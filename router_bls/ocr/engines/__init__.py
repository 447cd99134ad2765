"""Engines that run an ONNX graph: OpenVINO on a CPU, torch on a GPU."""

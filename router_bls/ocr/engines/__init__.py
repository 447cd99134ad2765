"""Engines that run an ONNX graph: OpenVINO on a CPU, ONNX Runtime on a GPU."""

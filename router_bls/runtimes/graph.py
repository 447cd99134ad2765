"""Edits to an ONNX graph that move work into the engine, whichever engine it is."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from router_bls.errors import SetupError
from router_bls.tensors import Array


class Graph:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._model = onnx.load_model_from_string(path.read_bytes())
        except DecodeError as error:
            raise SetupError(f"{path} is corrupt, or is not an ONNX file.") from error
        self._graph = self._model.graph
        if not (self._graph.input and self._graph.output):
            raise SetupError(f"{path} is corrupt, or is not an ONNX file.")

    def serialised(self) -> bytes:
        return bytes(self._model.SerializeToString())

    def take_pixels(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        """Take uint8 `[N,H,W,3]` and normalise it inside: a quarter of the bytes to move."""
        scale = 1 / (255 * np.array(deviation, np.float32).reshape(1, 3, 1, 1))
        shift = -255 * np.array(mean, np.float32).reshape(1, 3, 1, 1) * scale
        floats = self._graph.input[0]
        nodes = [
            helper.make_node("Transpose", ["pixels"], ["pixels.planar"], perm=[0, 3, 1, 2]),
            helper.make_node("Cast", ["pixels.planar"], ["pixels.float"], to=TensorProto.FLOAT),
            helper.make_node("Mul", ["pixels.float", self._add("scale", scale)], ["pixels.scaled"]),
            helper.make_node("Add", ["pixels.scaled", self._add("shift", shift)], [floats.name]),
        ]
        for node in reversed(nodes):
            self._graph.node.insert(0, node)
        height = floats.type.tensor_type.shape.dim[2].dim_value
        shape: list[str | int] = ["n", height if height > 0 else "h", "w", 3]
        floats.CopyFrom(helper.make_tensor_value_info("pixels", TensorProto.UINT8, shape))

    def count_classes(self) -> int:
        return len(self._constant(self._classifier()[1].input[1]).ravel())

    def keep_classes(self, kept: Sequence[int]) -> None:
        """Cut the last matrix and its bias down to these classes."""
        for node in self._classifier():
            cut = self._constant(node.input[1])[..., kept]
            node.input[1] = self._add(f"kept.{node.op_type}", cut)
        del self._graph.value_info[:]  # the recorded shapes no longer hold

    def give_best_class(self) -> None:
        """Output each step's highest probability and its class, not all the probabilities."""
        inputs = [self._graph.output[0].name, self._add("k", np.array([1], np.int64))]
        self._graph.node.append(helper.make_node("TopK", inputs, ["best.p", "best.class"], axis=2))
        del self._graph.output[:]
        for name, kind in (("best.p", TensorProto.FLOAT), ("best.class", TensorProto.INT64)):
            self._graph.output.append(helper.make_tensor_value_info(name, kind, ["n", "t", 1]))

    def _classifier(self) -> tuple[onnx.NodeProto, onnx.NodeProto]:
        """The MatMul and the Add that feed the final Softmax."""
        softmax = self._maker(self._graph.output[0].name, "Softmax")
        add = self._maker(softmax.input[0], "Add")
        return self._maker(add.input[0], "MatMul"), add

    def _maker(self, name: str, operation: str) -> onnx.NodeProto:
        makers: dict[str, onnx.NodeProto] = {n.output[0]: n for n in self._graph.node}
        node = makers.get(self._origin(name))
        if node is None or node.op_type != operation:
            raise SetupError(f"{self._path} is not a recogniser: it must end MatMul, Add, Softmax.")
        return node

    def _constant(self, name: str) -> Array:
        name = self._origin(name)
        for tensor in self._graph.initializer:
            if tensor.name == name:
                return numpy_helper.to_array(tensor)
        return numpy_helper.to_array(self._maker(name, "Constant").attribute[0].t)

    def _origin(self, name: str) -> str:
        copies = {n.output[0]: n.input[0] for n in self._graph.node if n.op_type == "Identity"}
        while name in copies:
            name = copies[name]
        return name

    def _add(self, name: str, value: Array) -> str:
        name = f"router_bls.{name}"
        self._graph.initializer.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

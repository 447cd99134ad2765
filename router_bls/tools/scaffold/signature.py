"""Tensors as a caller sees them, and whether several models can share them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tritonclient.grpc.model_config_pb2 import DataType, ModelInput

from router_bls.protocol.errors import SetupError


@dataclass(frozen=True)
class Tensor:
    name: str
    data_type: str
    shape: tuple[int, ...]
    """With the batch dimension, if the model has one."""
    optional: bool = False
    format: str = ""
    labels: str = ""

    def __str__(self) -> str:
        return f"{self.data_type.removeprefix('TYPE_')} {list(self.shape)}"

    def fits(self, other: "Tensor") -> bool:
        return (
            self.data_type == other.data_type
            and len(self.shape) == len(other.shape)
            and all(
                -1 in sizes or sizes[0] == sizes[1]
                for sizes in zip(self.shape, other.shape, strict=True)
            )
        )

    def widened(self, other: "Tensor") -> "Tensor":
        """Takes what either takes."""
        pairs = zip(self.shape, other.shape, strict=True)
        return replace(self, shape=tuple(ours if ours == theirs else -1 for ours, theirs in pairs))

    def pbtxt(self, *, batching: bool) -> str:
        shape = self.shape[1:] if batching else self.shape
        dims = ", ".join(map(str, shape or [1]))
        fields = [f"name: {text(self.name)} data_type: {self.data_type} dims: [ {dims} ]"]
        if self.optional:
            fields.append("optional: true")
        if self.format:
            fields.append(f"format: {self.format}")
        if self.labels:
            fields.append(f"label_filename: {text(self.labels)}")
        return f"{{ {' '.join(fields)} }}"


@dataclass(frozen=True)
class Signature:
    model: str
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    batching: bool = False

    @classmethod
    def of(cls, model: str, config: Any) -> "Signature":
        batching = config.max_batch_size > 0

        def tensor(declared: Any) -> Tensor:
            shape = (-1, *declared.dims) if batching else tuple(declared.dims)
            return Tensor(declared.name, DataType.Name(declared.data_type), shape)

        inputs = [
            replace(
                tensor(each),
                optional=each.optional,
                format=ModelInput.Format.Name(each.format) if each.format else "",
            )
            for each in config.input
        ]
        outputs = [replace(tensor(each), labels=each.label_filename) for each in config.output]
        return cls(model, inputs, outputs, batching)

    def pbtxt(self) -> str:
        return "".join(
            f"{side} [\n  "
            + ",\n  ".join(t.pbtxt(batching=self.batching) for t in tensors)
            + "\n]\n"
            for side, tensors in (("input", self.inputs), ("output", self.outputs))
        )


def text(value: str) -> str:
    """A string in protobuf's text format."""
    return json.dumps(value, ensure_ascii=False)


def parameters(values: Mapping[str, str]) -> str:
    return "".join(
        f"parameters {{ key: {text(key)} value {{ string_value: {text(value)} }} }}\n"
        for key, value in values.items()
        if value
    )


def shared_inputs(models: Sequence[Signature]) -> list[Tensor]:
    """Inputs that serve every model. One that only some of them need is optional."""
    richest = max(models, key=lambda model: len(_required(model)))
    for model in models:
        if missing := _required(model) - _names(richest.inputs):
            raise SetupError(
                f"Input {min(missing)!r} differs: {model.model!r} needs it, and "
                f"{richest.model!r} takes {', '.join(sorted(_names(richest.inputs)))}."
            )
    takers: dict[str, list[tuple[str, Tensor]]] = {}
    for model in models:
        for tensor in model.inputs:
            for other, theirs in takers.setdefault(tensor.name, []):
                if not tensor.fits(theirs):
                    raise SetupError(
                        f"Input {tensor.name!r} differs: {other!r} takes {theirs}, "
                        f"and {model.model!r} takes {tensor}."
                    )
            takers[tensor.name].append((model.model, tensor))
    return [
        replace(
            widest([tensor for _, tensor in each]),
            optional=not all(name in _required(model) for model in models),
        )
        for name, each in takers.items()
    ]


def widest(tensors: Sequence[Tensor]) -> Tensor:
    """One declaration for tensors of one name. Where ranks differ, the first one's stands."""
    first = tensors[0]
    for tensor in tensors[1:]:
        if len(tensor.shape) == len(first.shape):
            first = first.widened(tensor)
    return first


def _names(tensors: Iterable[Tensor]) -> set[str]:
    return {tensor.name for tensor in tensors}


def _required(model: Signature) -> set[str]:
    return _names(tensor for tensor in model.inputs if not tensor.optional)

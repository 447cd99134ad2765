"""Whether several models can share their tensors, and how a config says so."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from router_bls.protocol.errors import SetupError
from router_bls.triton.signature import Signature, Tensor, text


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

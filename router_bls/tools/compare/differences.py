"""A row on which two routes differ, as a report shows it."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from router_bls.protocol.tensors import Array, Tensors, is_float
from router_bls.tools.compare.classes import Classes
from router_bls.tools.compare.judge import Judge

MOST_SHOWN = 500
_MOST_LETTERS, _MOST_NUMBERS = 2000, 6

Pieces = Sequence[tuple[str, bool]]
"""A text in pieces, each with whether the other side lacks it."""


class Row(NamedTuple):
    model: str
    outputs: Tensors


class Side(NamedTuple):
    pieces: Pieces
    note: str


class Difference(NamedTuple):
    place: str
    sides: Sequence[Side]
    is_spacing: bool
    image: str | None = None
    """A data URL."""
    text: str | None = None
    """What the sample says, if it is text."""
    label: str | None = None


def sides_of(rows: Sequence[Row], judge: Judge, classes: Classes) -> list[Side]:
    judged = judge.judged
    scores = {key.output for key in judge.tally.rows if key[1:] == ("top_class", True)}

    def written(row: Row, output: str) -> str:
        if output not in row.outputs:
            return "not given"
        value = row.outputs[output].ravel()
        if value.dtype == object:
            return b" ".join(value).decode(errors="replace")
        if output in scores and 1 < value.size == row.outputs[output].shape[-1]:
            top, names = int(value.argmax()), classes.names(row.model, output)
            return f"{names[top] if top < len(names) else f'class {top}'} ({float(value[top]):.3g})"
        return _numbers(value)

    a, b = (
        "\n".join(f"{n}: {written(row, n)}" if judged[1:] else written(row, n) for n in judged)
        for row in rows
    )
    pieces = marked(a, b) if _is_text(rows, judged) else ([(_cut(a), False)], [(_cut(b), False)])
    return [Side(each, row.model) for each, row in zip(pieces, rows, strict=True)]


def only_in_spacing(rows: Sequence[Row], judged: Sequence[str]) -> bool:
    if not _is_text(rows, judged):
        return False
    a, b = (b" ".join(text for n in judged for text in row.outputs[n].flat) for row in rows)
    return differ_in_spacing(a.decode(errors="replace"), b.decode(errors="replace"))


def differ_in_spacing(a: str, b: str) -> bool:
    """And in nothing else."""
    return a != b and "".join(a.split()) == "".join(b.split())


def marked(a: str, b: str) -> tuple[Pieces, Pieces]:
    a, b = _cut(a), _cut(b)
    changes = SequenceMatcher(None, a, b, autojunk=False).get_opcodes()
    return (
        [(a[start:end], kind != "equal") for kind, start, end, _, _ in changes if end > start],
        [(b[start:end], kind != "equal") for kind, _, _, start, end in changes if end > start],
    )


def preview(sample: Tensors, row: int, rows: int) -> str | None:
    """The row's text, if the sample has one."""
    for tensor in sample.values():
        if tensor.dtype.kind in "OSU" and tensor.size == rows:
            value = tensor.ravel()[row]
            text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            if "".join(text.split()).isprintable() and "\ufffd" not in text:
                return _cut(text)
    return None


def _is_text(rows: Sequence[Row], judged: Sequence[str]) -> bool:
    return all(n in row.outputs and row.outputs[n].dtype == object for row in rows for n in judged)


def _numbers(values: Array) -> str:
    first = values[:_MOST_NUMBERS]
    texts = (f"{float(number):.4g}" if is_float(first) else str(number) for number in first)
    more = f", … ({values.size:,} in all)" if values.size > _MOST_NUMBERS else ""
    return ", ".join(texts) + more


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_LETTERS else f"{text[:_MOST_LETTERS]}…"

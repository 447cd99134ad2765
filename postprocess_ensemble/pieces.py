"""A bent line is read as straight pieces that meet end to end. This makes it one line again."""

from collections.abc import Sequence

import numpy as np

from postprocess_ensemble.direction import Array, is_ideographic

_MEETING = 0.05  # pixels


def chains(boxes: Array) -> list[list[int]]:
    """The indices of each line's pieces, from its start. Most lines have one."""
    starts, ends = boxes[:, [0, 3]].mean(axis=1), boxes[:, [1, 2]].mean(axis=1)
    by_x = np.argsort(starts[:, 0])
    firsts, lasts = (
        np.searchsorted(starts[by_x, 0], ends[:, 0] + d) for d in (-_MEETING, _MEETING)
    )
    following = {
        index: int(other)
        for index in np.flatnonzero(firsts < lasts).tolist()
        for other in by_x[firsts[index] : lasts[index]]
        if other != index and abs(starts[other, 1] - ends[index, 1]) < _MEETING
    }
    unused, found = set(range(len(boxes))), []
    for index in sorted(unused, key=set(following.values()).__contains__):
        chain = []
        while index in unused:
            unused.remove(index)
            chain.append(index)
            index = following.get(index, -1)  # noqa: PLW2901
        found.append(chain)
    return [chain for chain in found if chain]


def joined_text(texts: Sequence[str]) -> str:
    """They were parted at a blank, which is a space unless the script has none."""
    text = texts[0]
    for piece in texts[1:]:
        text += piece if is_ideographic(text[-1] + piece[0]) else f" {piece}"
    return text

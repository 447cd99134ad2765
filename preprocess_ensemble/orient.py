"""Which way each line runs. Its box then starts at the top left of its text, as that is read."""

from collections.abc import Callable, Sequence

import numpy as np

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.boxes import sides
from preprocess_ensemble.crop import crop_lines
from preprocess_ensemble.ink import grey_of

UprightOdds = Callable[[Sequence[Array]], Array]
"""From grey line crops to the log odds that each is the right way up."""

_LONG = 2  # times as long as it is thick, for a box to show a direction
_TELLING, _SEEN = 1.5, 5  # likewise: to tell which way up it is, and the most that is looked at
# Log odds.
_CERTAIN, _UPSIDE_DOWN_PAGE, _UPSIDE_DOWN_LINE = 8, -10, -1.5


def oriented(page: Array, boxes: Array, odds_of: UprightOdds, *, is_upright: bool = False) -> Array:
    """Lines run as most of the page does. One that may not comes twice, the likelier way first.

    Both are then read, and the better reading is kept.
    """
    across, down = sides(boxes)
    is_tall, is_level = down >= _LONG * across, across >= _LONG * down
    is_mostly_tall = is_tall.sum() > 2 and down[is_tall].sum() > 2 * across[is_level].sum()
    runs_down = is_mostly_tall and not is_upright
    is_crosswise = is_level if runs_down else is_tall
    is_turned = ~is_level if runs_down else is_tall
    boxes = np.where(is_turned[:, np.newaxis, np.newaxis], np.roll(boxes, -1, axis=1), boxes)
    odds = _odds(page, boxes, odds_of)
    vote = odds[~is_crosswise].clip(-_CERTAIN, _CERTAIN).sum()
    is_flipped = not is_upright and vote < (0 if runs_down else _UPSIDE_DOWN_PAGE)
    is_close = (runs_down or is_flipped) and abs(vote) < 2 * _CERTAIN
    lines = []
    for box, upright, crosswise in zip(boxes, odds, is_crosswise, strict=True):
        ways = [box, box[[2, 3, 0, 1]]]
        if upright < 0 if crosswise else is_flipped:
            ways.reverse()
        if crosswise:
            is_doubtful = abs(upright) < _CERTAIN
        else:
            is_doubtful = is_close or (-upright if is_flipped else upright) < _UPSIDE_DOWN_LINE
        lines += ways if is_doubtful else ways[:1]
    return np.array(lines, np.float32).reshape(-1, 4, 2)


def _odds(page: Array, boxes: Array, odds_of: UprightOdds) -> Array:
    """From the middle of each line. A lone character tells nothing."""
    lengths, heights = sides(boxes)
    tells = (lengths >= _TELLING * heights) & (heights > 0)
    spare = (1 - _SEEN * heights[tells] / lengths[tells]).clip(0) / 2
    inwards = (boxes[tells, 1] - boxes[tells, 0]) * spare[:, np.newaxis]
    middles = boxes[tells] + inwards[:, np.newaxis] * [[1], [-1], [-1], [1]]
    odds = np.zeros(len(boxes))
    odds[tells] = odds_of(crop_lines(grey_of(page), middles))
    return odds

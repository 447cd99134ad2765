"""Which way each line runs. Its box then starts at the top left of its text, as that is read."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.boxes import OBLONG, is_mostly_tall, sides
from preprocess_ensemble.crop import crop_lines
from preprocess_ensemble.ink import cut_out, grey_of, ink_of

UprightOdds = Callable[[Sequence[Array]], Array]
"""From grey line crops to the log odds that each is the right way up."""

# Times as long as it is thick: to tell which way up it is, and the most that is looked at.
_TELLING, _SEEN = 1.5, 5
_SLENDER = np.log(3.5)  # no character's box has sides in a greater ratio
_LARGEST_MARK = 256  # pixels, at which it is judged
_BANDS = 24  # into which a line's height is divided
# Log odds.
_CERTAIN, _UPSIDE_DOWN_PAGE, _UPSIDE_DOWN_LINE = 8, -10, -1.5


def oriented(page: Array, boxes: Array, odds_of: UprightOdds, *, is_upright: bool = False) -> Array:
    """Lines run as most of the page does. One that may not comes twice, the likelier way first.

    Both are then read, and the better reading is kept.
    """
    across, down = sides(boxes)
    is_tall, is_level = down >= OBLONG * across, across >= OBLONG * down
    runs_down = is_mostly_tall(boxes) and not is_upright
    is_crosswise = is_level if runs_down else is_tall
    for at in np.flatnonzero(is_crosswise & (abs(np.log((across + 1) / (down + 1))) < _SLENDER)):
        is_crosswise[at] = not _is_one_mark(page, boxes[at])
    is_turned = is_crosswise != runs_down
    boxes = np.where(is_turned[:, np.newaxis, np.newaxis], np.roll(boxes, -1, axis=1), boxes)
    odds = _odds(page, boxes, odds_of)
    vote = odds[~is_crosswise].clip(-_CERTAIN, _CERTAIN).sum()
    is_flipped = not is_upright and vote < (0 if runs_down else _UPSIDE_DOWN_PAGE)
    may_be_flipped = runs_down or (not is_upright and vote < _UPSIDE_DOWN_LINE)
    is_close = may_be_flipped and abs(vote) < 2 * _CERTAIN
    lines, is_single = [], []
    for box, upright, crosswise in zip(boxes, odds, is_crosswise, strict=True):
        ways = [box, box[[2, 3, 0, 1]]]
        if upright < 0 if crosswise else is_flipped:
            ways.reverse()
        if crosswise:
            is_doubtful = abs(upright) < _CERTAIN
        else:
            is_doubtful = is_close or (-upright if is_flipped else upright) < _UPSIDE_DOWN_LINE
        lines += ways if is_doubtful else ways[:1]
        is_single += [False, False] if is_doubtful else [True]
    found = np.array(lines, np.float32).reshape(-1, 4, 2)
    found[is_single] = _with_headroom(page, found[is_single])  # a pair must keep equal corners
    return found


def _with_headroom(page: Array, boxes: Array) -> Array:
    """Heighten each turned box whose top cuts through a mark, as through a stacked accent.

    The detector drew it not knowing its top. It grows both ways, so that bent lines still meet.
    """
    lengths, heights = sides(boxes)
    steps = (boxes[:, 3] - boxes[:, 0]) / _BANDS
    raised, is_turned = boxes.copy(), boxes[:, 1, 0] - boxes[:, 0, 0] < lengths / 2
    for at in np.flatnonzero((lengths > _SEEN * heights) & is_turned):
        upper = boxes[at, [0, 1, 1, 0]] + steps[at] * [[-3], [-3], [9], [9]]
        is_inked = ink_of(cut_out(page, upper, (round(lengths[at]), 12))).any(axis=1)
        if is_inked[3] and not is_inked[0]:  # what goes on higher belongs to the line above
            raised[at] += steps[at] * [[-2], [-2], [2], [2]]
    return np.where(raised == boxes, boxes, raised.clip(0, page.shape[1::-1]))


def _is_one_mark(page: Array, box: Array) -> bool:
    """A lone 1 is as slender as a word that runs the other way."""
    width, height = np.rint(sides(box[np.newaxis])).ravel().clip(1, _LARGEST_MARK).astype(int)
    marks = cv2.connectedComponentsWithStats(ink_of(cut_out(page, box, (width, height))))[2][1:]
    return len(marks) == 1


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

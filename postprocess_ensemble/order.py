"""Reading order: columns of prose one after the other, anything else row by row."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from postprocess_ensemble.direction import Array, runs_down, runs_leftwards, sides

_SECTION_GAP = 2.5  # a blank strip this many lines high ends the columns above it
_PROSE_SHARE, _MOST = 0.5, 0.75
# In line heights.
_NARROWEST_COLUMN, _LOOSE_ROWS, _SET_APART, _HEADING = 8, 1.25, 0.25, 1.2
_LONGEST_HEADING = 3  # lines


def reading_order(boxes: Array, texts: Sequence[str]) -> list[int]:
    """The indices of `[N,4,2]` boxes, in the order in which a person would read them."""
    if runs_down(boxes):
        return _vertical_order(boxes, texts)
    if runs_leftwards("".join(texts)):
        boxes = boxes[:, [1, 0, 3, 2]] * [-1, 1]  # in a mirror
    return _horizontal_order(boxes, texts)


def _vertical_order(boxes: Array, texts: Sequence[str]) -> list[int]:
    """Columns from the right, after any heading across the top and before other level lines."""
    across, down = sides(boxes)
    level = across > 2 * down
    heading = level & (boxes[:, :, 1].mean(axis=1) < boxes[~level, :, 1].min())
    turned = np.roll(boxes[..., ::-1] * [1, -1], -1, axis=1)
    order: list[int] = []
    for chosen, seen in ((heading, boxes), (~level, turned), (level & ~heading, boxes)):
        lines = np.flatnonzero(chosen)
        order += lines[_horizontal_order(seen[lines], [texts[i] for i in lines])].tolist()
    return order


def _horizontal_order(boxes: Array, texts: Sequence[str]) -> list[int]:
    if not texts:
        return []
    page = _Page(_level(boxes), texts)
    order: list[int] = []
    pending = [np.arange(len(texts))]
    while pending:
        block = pending.pop()
        if parts := page.split_at_gutter(block):
            pending += [part for part in reversed(parts) if len(part)]
        else:
            order += page.row_by_row(block)
    return order


class _Page:
    def __init__(self, boxes: Array, texts: Sequence[str]) -> None:
        low, high = boxes.min(axis=1), boxes.max(axis=1)
        self.prose = np.array([_is_prose(text) for text in texts])
        self.starts_afresh = np.array([text[:1].isupper() or text[:1].isdigit() for text in texts])
        self.line_height = float(np.median((high - low).min(axis=1)))
        # A box has a margin round its text, so neighbours overlap until it is trimmed off.
        trim = (high - low).min(axis=1, keepdims=True) * [0.4, 0.25]
        self.left, self.top = (low + trim).T
        self.right, self.bottom = (high - trim).T

    def split_at_gutter(self, block: Array) -> list[Array]:
        """The lines above, left of, right of and below the block's main gutter, if it has one."""
        block = block[np.argsort(self.top[block], kind="stable")]
        gaps = self.top[block][1:] - np.maximum.accumulate(self.bottom[block])[:-1]
        band = np.cumsum(np.append(0, gaps > 0))  # strips with blank paper between them
        gaps = np.append(0, gaps) / max(1, self.line_height)
        is_large = 2 * (self.bottom - self.top)[block] > _HEADING * self.line_height
        is_heading = is_large & (np.bincount(band)[band] == 1) & (gaps > 1)
        new_section = (gaps > _SECTION_GAP) | is_heading
        parts: list[Array] = []
        most = 0
        for x in self._gutters(block):
            on_left = self.right[block] <= x
            crossed = np.isin(band, band[~on_left & (self.left[block] < x)])
            for start, stop in _runs(~crossed, new_section):
                left = block[start:stop][on_left[start:stop]]
                right = block[start:stop][~on_left[start:stop]]
                size = min(len(left), len(right))
                if size > most and self._are_columns(left, right):
                    heading = self._heading_under(left, right, block[stop:])
                    below = np.concatenate([left[heading:], block[stop:]])
                    parts, most = [block[:start], left[:heading], right, below], size
        return parts

    def row_by_row(self, block: Array) -> list[int]:
        return [
            line for row in self._rows(block) for line in sorted(row, key=self.left.__getitem__)
        ]

    def _rows(self, block: Array) -> list[list[int]]:
        middle = (self.top + self.bottom) / 2
        height = self.bottom - self.top
        rows: list[list[int]] = []
        for line in sorted(block.tolist(), key=lambda line: (middle[line], self.left[line])):
            head = rows[-1][0] if rows else line
            if rows and middle[line] - middle[head] < min(height[line], height[head]):
                rows[-1].append(line)
            else:
                rows.append([line])
        return rows

    def _gutters(self, block: Array) -> list[float]:
        """Places where, going right, one line ends and then another starts."""
        edges = np.concatenate([self.right[block], self.left[block]])
        by_x = np.argsort(edges, kind="stable")
        starts = by_x >= len(block)
        found = np.flatnonzero(~starts[:-1] & starts[1:])
        return list((edges[by_x][found] + edges[by_x][found + 1]) / 2)

    def _are_columns(self, left: Array, right: Array) -> bool:
        """Two runs of prose side by side, and not a table or a form's labels and values."""
        overlap = min(self.bottom[left].max(), self.bottom[right].max()) - max(
            self.top[left].min(), self.top[right].min()
        )
        return (
            bool(overlap > self.line_height)
            and all(self.prose[side].mean() > _PROSE_SHARE for side in (left, right))
            and (self._flows(left) or self._flows(right) or not self._is_table(left, right))
        )

    def _flows(self, lines: Array) -> bool:
        """Whether they are long, and some go on from the one before, as cells do not."""
        width = np.median(self.right[lines] - self.left[lines])
        is_long = width > _NARROWEST_COLUMN * self.line_height
        return bool(is_long and self.starts_afresh[lines].mean() <= _MOST)

    def _is_table(self, left: Array, right: Array) -> bool:
        """Rows that run across both sides. Two tight blocks are likelier a pair of addresses."""
        rows, on_left = self._rows(np.concatenate([left, right])), set(left.tolist())
        across = [row for row in rows if 0 < len(on_left.intersection(row)) < len(row)]
        if len(across) < max(2, _MOST * len(rows)):
            return False
        pitch = np.median(np.diff([self.bottom[row].mean() for row in across]))
        is_wide = np.median([len(row) for row in across]) > 2
        return bool(is_wide or pitch > _LOOSE_ROWS * self.line_height)

    def _heading_under(self, left: Array, right: Array, below: Array) -> int:
        """Where the left column ends, if its last few lines are the start of what is below."""
        gaps = self.top[left][1:] - self.bottom[left][:-1]
        for start in range(max(1, len(left) - _LONGEST_HEADING), len(left) if len(below) else 0):
            to_below = self.top[below].min() - self.bottom[left[-1]]
            least = max(np.median(gaps) + _SET_APART * self.line_height, _MOST * to_below)
            if gaps[start - 1] > least and self.top[left[start]] > self.bottom[right].max():
                return start
        return len(left)


def _runs(free: Array, breaks: Array) -> Iterator[tuple[int, int]]:
    """Spans of consecutive free places with no break inside."""
    cuts = np.flatnonzero(np.append(True, free[1:] != free[:-1]) | breaks).tolist()
    for start, stop in zip(cuts, [*cuts[1:], len(free)], strict=True):
        if free[start]:
            yield start, stop


def _level(boxes: Array) -> Array:
    """Undo the tilt of a crooked scan, as its longer lines show it."""
    along = boxes[:, 1] - boxes[:, 0]
    lengths = np.linalg.norm(along, axis=1)
    is_long = lengths >= np.median(lengths)
    tilt = np.median(np.arctan2(along[:, 1], along[:, 0])[is_long])
    levelled: Array = boxes @ [[np.cos(tilt), -np.sin(tilt)], [np.sin(tilt), np.cos(tilt)]]
    # A short line's box can be a degree or two out. Then the rows tell if the page is crooked.
    slack = float(np.median(sides(boxes)[1])) / 4
    is_doubtful = abs(tilt) * np.median(lengths[is_long]) < slack
    if is_doubtful and _in_rows(boxes, slack) > _in_rows(levelled, slack):
        return boxes
    return levelled


def _in_rows(boxes: Array, slack: float) -> int:
    return int(np.count_nonzero(np.diff(np.sort(boxes[..., 1].mean(axis=1))) < slack))


def _is_prose(text: str) -> bool:
    """Several words, and neither mostly figures nor a label that waits for its value."""
    words = len(text.split()) + sum(unicodedata.east_asian_width(c) == "W" for c in text) // 3
    letters, digits = sum(map(str.isalpha, text)), sum(map(str.isdigit, text))
    return words > 1 and letters > digits and not text.endswith((":", "："))

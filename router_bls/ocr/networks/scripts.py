"""Tell which script a line is written in, and so which recogniser should read it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from postprocess_ensemble.script import MIRRORED, MIXED, NAMED_SCRIPTS, ROUTED_SCRIPTS, UNKNOWN
from preprocess_ensemble.crop import LINE_HEIGHT
from router_bls.ocr.engines.network import Compiler, Network, Recipe
from router_bls.ocr.networks.contrast import evened, inked_columns
from router_bls.ocr.networks.widths import OVERLAP, WIDTHS, plan_windows
from router_bls.protocol.tensors import Array

BASE_SCRIPTS = ("latin", "chinese")
FOREIGN = (*NAMED_SCRIPTS, UNKNOWN, MIRRORED)
"""What has no recogniser of its own. These are often alike, so their evidence is pooled."""
SCRIPTS = (*BASE_SCRIPTS, *ROUTED_SCRIPTS, *FOREIGN)
"""In the order of the network's outputs. One more gives the log odds that a line has two."""
LETTERS = ("vietnamese", "chinese", "korean")
"""A second network gives the log odds that a line has at least one letter of each."""

GRAPH, LETTERS_GRAPH = map(Path(__file__).with_name, ("scripts.onnx", "letters.onnx"))
STRIP_HEIGHT = 32


class Verdict(NamedTuple):
    script: str
    choice: str
    """`base`, the script, or `maybe_` and a script in doubt between the two."""
    doubt: str = ""
    """A script that the line may be in instead, so that more is asked of its reading."""


class _Limits(NamedTuple):
    """The log odds against the base scripts that a line needs for each choice."""

    maybe: float
    sure: float
    rise: float = 0.0
    """Each line is a chance of a wrong guess, so `maybe` rises with the log of their number."""


# A wrong guess loads a recogniser for nothing, unless the page needs that one anyway.
_IN_COMPANY, _ALONE = _Limits(-2, 2), _Limits(1, 6, rise=1)
# A line may have one mark to show for it, so its odds are seldom high.
_VIETNAMESE_ALONE = _Limits(-1, 6, rise=1)
# Here a wrong `sure` loses the line, and a `maybe` only asks more of its reading.
_FOREIGN_CROWD, _FOREIGN_IN_COMPANY = _Limits(-4, 0), _Limits(-1, 5)
_FOREIGN_ALONE = _Limits(0.5, 8, rise=1)
# A script that looks like a known one gives no crowd, only a page on which much is in doubt.
_DOUBTED_SHARES, _DOUBTED_MAYBE = (0.17, 0.3), (0, -4)
_CROWD, _CROWD_SHARE = 3, 0.25  # so many fairly sure lines show a script as well as a sure one
_MOST_PULL = 6.0  # the log odds by which a line must differ from the rest of its page
_CLEAR_LEAD = 5.0  # of a routed script over the foreign ones
_HINT, _LONE_HINT = -4.0, -7.0  # what a line needs to be searched; few lines cost little
_STRAY = 2.0  # how like Korean some Chinese looks, and like Chinese a script seldom taught
_SURE_CHINESE, _CAUTION = 3.0, 2.0
_MIXED_ALONE, _MIXED_IN_COMPANY, _SURE_MIXED = 0.5, -1.5, 4.0
_SPACE, _MARGIN = 7, 5  # columns between words, and around one
_FAINT, _FAINT_ODDS = 20, 3.0  # show-through is faint: a deviation in grey levels, and what it adds
_GHOSTS_ODDS = 6.0
_MIRRORED, _FOREIGN = SCRIPTS.index(MIRRORED), slice(-len(FOREIGN) - 1, -1)  # among the outputs
_VIETNAMESE, _KOREAN = map(ROUTED_SCRIPTS.index, ("vietnamese", "korean"))  # among the odds


class ScriptClassifier:
    """The networks that `training.script_classifier` and `training.letters` make."""

    def __init__(self, compile_graph: Compiler, graph: Path = GRAPH) -> None:
        self._scripts = compile_graph(Recipe.of(graph.read_bytes()))
        self._letters = compile_graph(Recipe.of(LETTERS_GRAPH.read_bytes()))

    def warm_up(self) -> None:
        for network, height in ((self._scripts, STRIP_HEIGHT), (self._letters, LINE_HEIGHT)):
            network.warm_up([(1, height, width) for width in WIDTHS], np.float32)

    def score(self, crops: Sequence[Array]) -> Array:
        """For each BGR line crop, the logits of `SCRIPTS`. They depend on that line alone."""
        greys = [cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY) for crop in crops]
        lines = _predict(self._scripts, greys, STRIP_HEIGHT)
        # Another script anywhere along a line makes it a line of that script.
        scores = [line[_odds(line).max(axis=1).argmax() if len(line) > 1 else 0] for line in lines]
        page = np.array(scores, np.float32).reshape(-1, len(SCRIPTS) + 1)
        page[:, _MIRRORED] += [_FAINT_ODDS * _is_faint(crop) for crop in crops]
        return page

    def score_page(self, crops: Sequence[Array]) -> tuple[Array, float]:
        """The same, and the share of the page that is likely to be foreign.

        A word or a letter of another script is lost among the rest of its line. So a line gets a
        second look where there is cause to expect one.
        """
        page = self.score(crops)
        _add_ghosts(page, crops)
        share = _foreign_share(page, [crop.shape[1] for crop in crops]) if crops else 0
        if share > _DOUBTED_SHARES[0]:
            self._add_words(page, crops)
        self._add_letters(page, crops)
        return page, share

    def _add_words(self, page: Array, crops: Sequence[Array]) -> None:
        for logits, odds, crop in zip(page, _odds(page), crops, strict=True):
            if odds.max() < _IN_COMPANY.sure:
                words = self.score(_words(crop))
                words[:, _MIRRORED] = -np.inf  # a ghost behind a word does no harm
                # Each word is a chance of a wrong guess, so it counts for less than a line.
                logits[_FOREIGN] += max(0, _odds(words)[:, -1].max() - 1 - odds[-1])

    def _add_letters(self, page: Array, crops: Sequence[Array]) -> None:
        """The look of a whole line still counts, though for less than one letter."""
        odds, mixed = _odds(page), page[:, -1]
        routed, hint = odds[:, :-1].max(axis=1), min(_HINT, _LONE_HINT + math.log1p(len(page)))
        may_be_marked = (odds[:, _VIETNAMESE] > hint) & (odds.max(axis=1) < _ALONE.sure)
        may_be_mixed = routed + mixed > _HINT
        rows = np.flatnonzero(may_be_marked | may_be_mixed)
        greys = [cv2.cvtColor(crops[row], cv2.COLOR_BGR2GRAY) for row in rows]
        for row, line in zip(rows, _predict(self._letters, greys, LINE_HEIGHT), strict=True):
            vietnamese, chinese, korean = np.max(line, axis=0)
            logits = page[row, len(BASE_SCRIPTS) :]
            if may_be_marked[row]:
                logits[_VIETNAMESE] += vietnamese - odds[row, _VIETNAMESE] / 2
            if may_be_mixed[row]:
                if routed[row] < _ALONE.sure:
                    chinese = min(chinese, korean - _STRAY)
                elif routed[row] > odds[row, _KOREAN]:
                    chinese -= _STRAY
                logits[_KOREAN] += max(0, min(chinese, korean) - odds[row, _KOREAN])
                mixed[row] = max(mixed[row], chinese + mixed[row] / 4)


def _is_faint(crop: Array) -> bool:
    return bool(cv2.meanStdDev(crop)[1].mean() < _FAINT)


def _add_ghosts(page: Array, crops: Sequence[Array]) -> None:
    """Capitals and figures look much the same mirrored, so they go with the other faint lines.

    They do not if one of those is clearly real print, as on an old receipt.
    """
    odds = _odds(page)[:, -1]
    is_ghost = (page[:, :-1].argmax(axis=1) == _MIRRORED) & (odds >= _IN_COMPANY.sure)
    if is_ghost.sum() >= _CROWD:
        is_faint = np.array(list(map(_is_faint, crops)))
        if 2 * (is_ghost & is_faint).sum() > is_faint.sum() and min(odds[is_faint]) > -_GHOSTS_ODDS:
            page[is_faint, _MIRRORED] += _GHOSTS_ODDS


def _predict(network: Network, greys: Sequence[Array], height: int) -> list[Array]:
    """For each line, a row of outputs for each of its strips."""
    lines = [strips(grey, height) for grey in greys]
    found = iter(network.run([strip[None, None] for line in lines for strip in line]))
    return [np.concatenate([next(found)[0] for _ in line]) for line in lines]


def strips(grey: Array, height: int = STRIP_HEIGHT) -> list[Array]:
    """A grey line as a network takes it. Only a very long line gives more than one strip."""
    own = max(1, round(grey.shape[1] * height / grey.shape[0]))
    count, width = plan_windows(own)
    stride = width - OVERLAP
    scaled = own if own < WIDTHS[0] else count * stride + OVERLAP
    line = evened(cv2.resize(grey, (scaled, height)))
    if scaled < WIDTHS[0]:  # stretching a lone character would change its shape
        return [np.pad(line, ((0, 0), (0, WIDTHS[0] - scaled)))]
    return [line[:, index * stride : index * stride + width] for index in range(count)]


def _words(crop: Array) -> list[Array]:
    """A line, cut at its spaces."""
    inked = inked_columns(crop)
    words = np.split(inked, np.flatnonzero(np.diff(inked) > _SPACE) + 1) if len(inked) else [[0]]
    return [crop[:, max(0, word[0] - _MARGIN) : word[-1] + 1 + _MARGIN] for word in words]


def likeliest(logits: Array, among: Sequence[str] = SCRIPTS) -> str:
    """The name of a line's likeliest script."""
    return max(among, key=lambda script: logits[SCRIPTS.index(script)])


def choose(lines: ArrayLike, foreign_share: float = 0, caution: float = 0) -> list[Verdict]:
    """From the logits of each line of a page. `caution` is added to what a `maybe_` needs.

    A short word can look the same in two scripts. So once the page surely has a script, its
    lines need less evidence for it.
    """
    if not len(page := np.asarray(lines)):
        return []
    odds = _odds(page)
    bests = _leaning(odds, np.logaddexp.reduce(odds, axis=1) > 0).argmax(axis=1)
    own = odds.max(axis=1)  # a line that leans to another script is no nearer to the base
    # A wrong name could send a line to a reader, and `unknown` sends it to none.
    foreign = page[:, _FOREIGN] + (np.array(FOREIGN) == UNKNOWN)
    names = _leaning(foreign, (bests == len(ROUTED_SCRIPTS)) & (own > 0)).argmax(axis=1)
    limits = {best: _limits(best, own[bests == best], len(page)) for best in set(bests)}
    doubted = np.interp(foreign_share, _DOUBTED_SHARES, _DOUBTED_MAYBE, left=np.inf)
    mixed = _MIXED_IN_COMPANY if page[:, -1].max() >= _SURE_MIXED else _MIXED_ALONE
    verdicts = []
    for logits, best, name, row, evidence in zip(page, bests, names, odds, own, strict=True):
        is_routed, base = best < len(ROUTED_SCRIPTS), likeliest(logits, BASE_SCRIPTS)
        script = ROUTED_SCRIPTS[best] if is_routed else FOREIGN[name]
        doubt = UNKNOWN if row[-1] >= doubted else "vietnamese" if row[_VIETNAMESE] > 0 else ""
        if evidence < min(limits[best].maybe + caution, limits[best].sure):
            verdicts.append(Verdict(base, "base", doubt))
        elif is_routed and evidence > 0 and logits[-1] >= mixed:
            verdicts.append(Verdict(MIXED, MIXED))
        elif evidence < limits[best].sure:
            seen = script if is_routed and evidence > 0 else base
            verdicts.append(Verdict(seen, f"maybe_{script}", doubt if is_routed else script))
        else:
            is_close = is_routed and np.median((own - odds[:, -1])[bests == best]) < _CLEAR_LEAD
            verdicts.append(Verdict(script, script, UNKNOWN if is_close else ""))
    return verdicts


def sure_scripts(page: Array) -> list[tuple[str, str]]:
    """Each line's script if that is fairly surely not Latin, or else nothing; and its doubt."""
    bases = np.where(page[:, 1] - page[:, 0] >= _SURE_CHINESE, "chinese", "").tolist()
    return [
        (base if line.choice == "base" else line.choice.removeprefix("maybe_"), line.doubt)
        for base, line in zip(bases, choose(page, caution=_CAUTION), strict=True)
    ]


def _leaning(logits: Array, votes: Array) -> Array:
    """Scripts can be alike, so each line leans towards those of the lines that vote."""
    shares = np.exp(logits[votes] - np.logaddexp.reduce(logits[votes], axis=1, keepdims=True))
    pull = 2 * np.log(shares.sum(axis=0) + 0.2)
    leaning: Array = logits + np.maximum(pull - pull.max(), -_MOST_PULL)
    return leaning


def _limits(column: int, odds: Array, lines: int) -> _Limits:
    """From the odds of those of a page's lines that are likeliest to be in one script."""
    is_crowd = (odds >= _IN_COMPANY.sure).sum() >= max(_CROWD, _CROWD_SHARE * lines)
    company, alone = _IN_COMPANY, _ALONE
    if column == len(ROUTED_SCRIPTS):
        company, alone = _FOREIGN_CROWD if is_crowd else _FOREIGN_IN_COMPANY, _FOREIGN_ALONE
    elif column == _VIETNAMESE:
        alone = _VIETNAMESE_ALONE
    if is_crowd or odds.max() >= alone.sure:
        return company
    return alone._replace(maybe=alone.maybe + alone.rise * math.log(lines))


def _foreign_share(page: Array, widths: Sequence[int]) -> float:
    """By length, since scraps of formulas look foreign. A line or two count for less."""
    chances = np.exp(page[:, :-1] - np.logaddexp.reduce(page[:, :-1], axis=1, keepdims=True))
    foreign = chances[:, -len(FOREIGN) : _MIRRORED].sum(axis=1)
    return float(np.average(foreign, weights=widths)) * len(page) / (len(page) + 2)


def _odds(page: Array) -> Array:
    """Each line's log odds against the base scripts: of each of `ROUTED_SCRIPTS`, and `FOREIGN`."""
    base, routed, foreign = np.split(page[:, :-1], [len(BASE_SCRIPTS), -len(FOREIGN)], axis=1)
    odds: Array = np.column_stack([routed, np.logaddexp.reduce(foreign, axis=1)])
    odds -= np.logaddexp.reduce(base, axis=1, keepdims=True)
    return odds

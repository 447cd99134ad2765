"""From a recogniser's classes to text."""

import re
from collections.abc import Sequence

import numpy as np

from router_bls.ocr.networks.bidi import logical_order
from router_bls.protocol.tensors import Array

# ASCII, Latin letters with accents, punctuation, currency signs and signs such as the trade mark.
_LATIN = re.compile(r"[ -\u024f\u1e00-\u1eff\u2010-\u205e\u20a0-\u20bf\u2100-\u214f\u2212]*")
_CHINESE = re.compile(r"[\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
# Rendered alone or among Latin text, these can pass for a sign, a letter or a blank.
_LOOKALIKES = frozenset(
    "一丁七三上下与业丛东个丫中为乃久之乒乙乜也书了二亍于互井亚产亿从仑仕代以企儿兀入八六共兴"
    "兵冗几凡刀力办务匕匡十千卅卜占卫及口句只各合名向吝吾回土士壯夕大天太子定寸对小少尔尖尘尸"
    "尺山川工巨巳布年并庄式弘当心手才文斗於日是月木本术欠止正比毛氏江沢沽王生用疋糸缶行言计赤"
    "足辻辽过长門音页飞"
).union(map(chr, range(0x3041, 0x3100)))  # and the kana
_CROWDED = re.compile(r"(\d)(?:\1\1|(?:\1|\0){3,}\1)")


def latin_classes(alphabet: Sequence[str]) -> list[int]:
    """The classes that a Latin-only model keeps, the blank included."""
    return [index for index, text in enumerate(alphabet) if _LATIN.fullmatch(text)]


def is_chinese(text: str) -> bool:
    """Kana count too, since many look like Chinese characters."""
    return bool(_CHINESE.match(text))


def shortlisted_classes(alphabet: Sequence[str]) -> list[int]:
    """Enough to read anything but Chinese, and to notice that."""
    return [at for at, text in enumerate(alphabet) if text in _LOOKALIKES or not is_chinese(text)]


def character_steps(classes: Array) -> Array:
    """Greedy CTC: the steps that are left once repeats are merged and blanks dropped."""
    return np.flatnonzero((classes != 0) & (classes != np.append(0, classes[:-1])))


def decode(classes: Array, probabilities: Array, alphabet: Sequence[str]) -> tuple[str, float]:
    """The text, and the mean probability of its characters."""
    kept = character_steps(classes)
    text = "".join(alphabet[index] for index in classes[kept].tolist()).strip()
    return (logical_order(text), float(probabilities[kept].mean())) if text else ("", 0.0)


def has_crowded_digits(classes: Array, alphabet: Sequence[str]) -> bool:
    """A repeat needs a blank step before it, so a squeezed 5000008 may read as a sure 50008."""
    return bool(_CROWDED.search("".join(alphabet[index] or "\0" for index in classes.tolist())))

"""Train the network that finds a single telling letter, and write it over the package's.

The script classifier goes by the look of whole words. So to it short Italian words are like
Vietnamese ones, and one Chinese character is lost in a Korean line. This network starts from its
first layers, and learns from words that differ only in such letters.
"""

import random
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import onnx
import torch
from onnx.numpy_helper import to_array
from PIL import Image, ImageDraw, ImageFont
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

from postprocess_ensemble.script import MIRRORED, ONLY_VIETNAMESE
from preprocess_ensemble.crop import LINE_HEIGHT
from router_bls.ocr.networks.scripts import GRAPH, LETTERS, LETTERS_GRAPH, SCRIPTS
from training.command import start
from training.script_classifier.fonts import Fonts
from training.script_classifier.network import Network, export
from training.script_classifier.render import Line, Span, draw, render
from training.script_classifier.samples import Lines, Sample, samples
from training.script_classifier.train import UNLABELLED, batches_of
from training.script_classifier.words import Words

_SHARES = {"korean": 28, "latin": 12, "chinese": 7}
_SHARES |= dict.fromkeys(("cyrillic", "greek", "arabic", "devanagari", "thai"), 1)
_EUROPEAN = ("aàáâãäåăāą", "eèéêëėěęē", "iìíîïīı", "oòóôõöőø", "uùúûüůūű", "yýÿ", "dddď")
_PIECE = re.compile(rf"{ONLY_VIETNAMESE.pattern}|((?!{ONLY_VIETNAMESE.pattern})\S)+", re.IGNORECASE)
_PIECE_COUNTS = (3, 3, 4, 5, 6, 8, 12)
_FEWEST_ROWS = 20  # with fewer, one mark cannot be told from another
_LABELS = torch.tensor([SCRIPTS.index(script) for script in LETTERS])[:, None]


class Letters(nn.Module):  # type: ignore[misc]
    """Each place along the line sees a character or two, and the surest place answers."""

    def __init__(self) -> None:
        super().__init__()
        classifier = Network()
        self.shapes, self.context = classifier.shapes, classifier.context
        self.each_step = nn.Conv2d(classifier.each_step.in_channels, len(LETTERS), 1)
        graph = onnx.load(GRAPH).graph
        stored = {each.name: torch.tensor(to_array(each)) for each in graph.initializer}
        self.load_state_dict(stored, strict=False)
        # Marks need a crop's full height, which leaves three rows here in place of two.
        last = self.shapes[-1][0]
        taller = interpolate(last.weight.detach(), (3, 3), mode="bilinear") * 2 / 3
        last.weight, last.kernel_size = nn.Parameter(taller), (3, 3)

    def steps(self, strips: torch.Tensor) -> torch.Tensor:
        shapes = self.shapes(strips)
        return self.each_step(shapes + self.context(shapes))

    def forward(self, strips: torch.Tensor) -> torch.Tensor:
        return self.steps(strips).amax((2, 3))


def _line(kind: str, fonts: Fonts, words: Words, rng: random.Random) -> Line:
    """A Korean one has more Chinese than the classifier's have, and shorter."""
    while kind == "korean":
        text = words.line(kind, 8, rng)
        for guest in (words.guest("chinese", rng) for _ in range(2)):
            short = guest._replace(text=guest.text.strip("()")[:1])
            text.insert(rng.randint(0, len(text)), rng.choice((guest, short)))
        spares = {script: fonts.pick(script, rng) for script in ("latin", "chinese")}
        if line := draw(text, fonts.pick(kind, rng), spares, kind, rng):
            return line
    return render(kind, fonts, words, rng)


def _marked(fonts: Fonts, words: Words, rng: random.Random) -> Line:
    """Vietnamese, half of it made European. Each telling letter is a span of its own."""
    font = fonts.pick("vietnamese", rng)
    line = (word.text for word in words.line("vietnamese", 10, rng))
    swapped = (ONLY_VIETNAMESE.sub(lambda found: _swapped(found[0], rng), word) for word in line)
    text = " ".join(filter(font.writes, swapped))
    face = ImageFont.truetype(font.path, 32, layout_engine=ImageFont.Layout.BASIC)
    image = Image.new("L", (round(face.getlength(text)) + 1, 72))
    ImageDraw.Draw(image).text((0, 48), text, 255, face, anchor="ls")
    _, top, width, bottom = image.getbbox() or (0, 0, 0, 0)
    ink, spans = np.asarray(image)[top:bottom, :width], []
    for piece in _PIECE.finditer(text):
        left, right = (round(face.getlength(text[:end])) for end in piece.span())
        if ink[:, left:right].any():
            is_croatian = piece[0] in "đĐ" and rng.random() < 0.5  # so that it tells neither way
            script = (
                "vietnamese" if ONLY_VIETNAMESE.match(piece[0]) and not is_croatian else "latin"
            )
            spans.append(Span(left, min(right, width), script))
    return Line(ink, spans)


def _swapped(letter: str, rng: random.Random) -> str:
    """Half the time, a European letter in place of one that only Vietnamese has."""
    bare = unicodedata.normalize("NFD", letter.lower().replace("đ", "d"))[0]
    kin = next(each for each in _EUROPEAN if each[0] == bare)
    other = rng.choice(kin[: rng.choice((5, len(kin)))])  # the first few are the commonest
    return rng.choice((letter, other.upper() if letter.isupper() else other))


def _stream(lines: Lines, marked: Lines, rng: random.Random) -> Iterator[Sample]:
    legible = (s for s in samples(marked, "marks", _PIECE_COUNTS) if len(s.grey) >= _FEWEST_ROWS)
    for grey, script, words, _, is_upside_down in chain.from_iterable(
        zip(samples(lines, "words"), legible, strict=True)
    ):
        # A detector's box often cuts through the marks over and under a line.
        above, below = (round(len(grey) * max(0, rng.uniform(-0.06, 0.1))) for _ in range(2))
        tight = grey[above : len(grey) - below]
        if is_upside_down and script == "vietnamese":  # any i then has a dot under it
            yield Sample(tight, "latin", [])
        elif script != MIRRORED:
            yield Sample(tight, script, words)


def train(stream: Iterator[Sample], steps: int) -> Letters:
    torch.manual_seed(0)
    network = Letters().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 1.5e-3, total_steps=steps, pct_start=0.03, anneal_strategy="linear"
    )
    losses = []
    for pixels, scripts, step_scripts, _ in islice(batches_of(stream, LINE_HEIGHT), steps):
        with torch.autocast("cpu"):
            logits = network.steps(pixels)[:, :, 0].float()
        in_word = step_scripts[:, None] == _LABELS
        has = in_word.any(dim=2) | (scripts == _LABELS).T
        line_loss = binary_cross_entropy_with_logits(logits.amax(dim=2), has.float())
        is_known = step_scripts[:, None] != UNLABELLED
        step_loss = binary_cross_entropy_with_logits(logits, in_word.float(), is_known.float())
        optimiser.zero_grad()
        (line_loss + 4 * step_loss).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2, foreach=True)
        optimiser.step()
        schedule.step()
        losses.append(line_loss.item())
        if len(losses) % 1000 == 0:
            print(f"step {len(losses)}: loss {sum(losses[-1000:]) / 1000:.3f}", flush=True)
    return network  # type: ignore[no-any-return]


def main() -> None:
    arguments = start(__doc__, LETTERS_GRAPH, lines=10_000, steps=22_000)
    rng = random.Random(0)
    fonts, words = Fonts(arguments.sources, held_out=False), Words(arguments.sources)
    kinds = rng.choices(list(_SHARES), list(_SHARES.values()), k=arguments.lines)
    lines = [(kind, _line(kind, fonts, words, rng)) for kind in kinds]
    marked = [("vietnamese", _marked(fonts, words, rng)) for _ in lines]
    export(train(_stream(lines, marked, rng), arguments.steps), arguments.output, LINE_HEIGHT)


if __name__ == "__main__":
    main()

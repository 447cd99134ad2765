"""Things that a detector takes for text."""

import random

import cv2
import numpy as np

from router_bls.protocol.tensors import Array

_HEIGHT = 40


def junk(rng: random.Random) -> Array:
    """The ink of a signature, a bar code, a piece of a drawing or a texture."""
    ink = np.zeros(
        (_HEIGHT, round(_HEIGHT * rng.choice((1, 2, 6)) * rng.uniform(0.6, 2))), np.uint8
    )
    rng.choice((_scribble, _scribble, _bars, _shapes, _texture))(ink, rng)
    return ink


def _scribble(ink: Array, rng: random.Random) -> None:
    turns = max(4, ink.shape[1] // rng.randint(3, 8))
    loops, swing, slant = rng.uniform(2, 9), rng.uniform(5, 13), rng.uniform(-0.2, 0.8)
    xs = np.linspace(4, ink.shape[1] - 4, turns) + [rng.gauss(0, loops) for _ in range(turns)]
    ys = np.array([rng.gauss(0, swing) for _ in range(turns)])
    corners = np.column_stack([xs - slant * ys, ys + _HEIGHT / 2])
    path = cv2.resize(corners, (2, 6 * turns), interpolation=cv2.INTER_CUBIC).astype(np.int32)
    strokes = np.array_split(path, rng.randint(1, 4))
    cv2.polylines(ink, [part[:-2] for part in strokes], False, (255,), rng.randint(1, 3))


def _bars(ink: Array, rng: random.Random) -> None:
    top, bottom, left = rng.randint(0, 18), rng.randint(21, _HEIGHT), 2
    steps = rng.choice(((1, 2, 3, 5), (rng.randint(2, 9),)))
    while left < ink.shape[1]:
        right = left + rng.choice(steps)
        ink[top:bottom, left:right] = 255
        left = right + rng.choice(steps)


def _shapes(ink: Array, rng: random.Random) -> None:
    for left in range(4, ink.shape[1], rng.randint(8, 36)):
        start = left, rng.randrange(_HEIGHT // 2)
        end = left + rng.randint(-10, 30), rng.randrange(_HEIGHT // 2, _HEIGHT)
        shade, thickness = (rng.randint(100, 255),), rng.choice((1, 2, 3, cv2.FILLED))
        shape = rng.randrange(3)
        if shape == 0:
            cv2.rectangle(ink, start, end, shade, thickness)
        elif shape == 1:
            cv2.circle(ink, (left, _HEIGHT // 2), rng.randint(3, 18), shade, thickness)
        else:
            cv2.line(ink, start, end, shade, abs(thickness))


def _texture(ink: Array, rng: random.Random) -> None:
    rows, columns = (max(2, side // rng.randint(2, 14)) for side in ink.shape)
    coarse = np.frombuffer(rng.randbytes(rows * columns), np.uint8).reshape(rows, columns)
    ink[:] = cv2.resize(coarse, ink.shape[::-1], interpolation=cv2.INTER_CUBIC)

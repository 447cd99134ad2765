"""The fastest form of a graph that gives the answers of its plain form."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import cv2
import numpy as np

from router_bls.ocr.engines.network import Recipe
from router_bls.ocr.engines.torch_gpu.fuse import fused
from router_bls.ocr.engines.torch_gpu.nodes import Nodes
from router_bls.ocr.engines.torch_gpu.program import Program
from router_bls.ocr.engines.torch_gpu.runner import CannotCapture, Runner
from router_bls.protocol.tensors import Array

BATCH_SIZES = (1, 4, 8, 16)
_LINE_GRAPHS = 128  # enough for every width at every batch size
_PAGE_GRAPHS = 64  # pages come in endless shapes, and each one's input and output take 7 MB
_PROBED_LINES = 7  # not a batch size, so that padding is checked too
_TOLERANCE, _MOST_WRONG = 0.05, 0.02  # rounding may tip a doubtful answer, and no more

# torch keeps cuDNN's plans for each thread, and a process may capture one graph at a time.
_thread = ThreadPoolExecutor(1, "torch")


class TorchNetwork:
    """The plain form runs node by node in 32-bit floats. The fast form is fused and channels-last,
    is in FP16 if there are specimens, and is replayed as CUDA graphs if `capture` is set.

    The two are compared on the specimens, or else on a probe in the shape of the first input.
    """

    def __init__(
        self,
        recipe: Recipe,
        *,
        device: str,
        small_inputs: bool,
        warn: Callable[[str], None],
        fast: bool = True,
        capture: bool = True,
    ) -> None:
        """Small inputs run in batches of a few sizes; a large one runs as it comes."""
        self._nodes, self._device, self._warn = Nodes.parse(recipe.graph()), device, warn
        specimens = recipe.specimens() if recipe.specimens else ()
        self._sizes = BATCH_SIZES if small_inputs else ()
        self._is_fast, self._is_checked = fast, not fast
        if fast:
            program = Program(fused(self._nodes), device, half=bool(specimens), channels_last=True)
            max_graphs = _LINE_GRAPHS if small_inputs else _PAGE_GRAPHS
            self._runner = Runner(program, self._sizes, max_graphs if capture else 0)
        else:
            self._runner = self._plain()
        if fast and specimens:
            probe = np.concatenate(specimens[:_PROBED_LINES]) if small_inputs else specimens[0]
            _thread.submit(self._check, probe).result()

    def run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        """The graph's outputs for each input, in order. Any thread may call it."""
        return _thread.submit(self._run, inputs).result()

    def warm_up(self, shapes: Sequence[tuple[int, ...]], dtype: type) -> None:
        """Plan and capture each shape at each batch size."""
        # Largest first, so that later graphs fit in the memory of the first.
        for shape, size in sorted(product(shapes, self._sizes or [1]), reverse=True):
            self.run([np.zeros((size, *shape), dtype)])
        if self._is_fast:
            _thread.submit(self._runner.trim).result()

    def _run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        if inputs and not self._is_checked:
            self._check(_probe(inputs[0]))
        try:
            results = self._runner.run(inputs)
        except CannotCapture as error:
            cause = str(error)
        else:
            # An overflow that the check did not meet would pass for a blank page or an empty line.
            outputs = (output for result in results for output in result)
            if not self._is_fast or all(np.isfinite(output).all() for output in outputs):
                return results
            cause = "the fast form gave a number that is not finite"
        self._use(self._plain(), cause)
        return self._runner.run(inputs)

    def _check(self, probe: Array) -> None:
        plain = self._plain()
        [expected] = plain.run([probe])
        try:
            [found] = self._runner.run([probe])
        except RuntimeError as error:
            self._use(plain, str(error))
        else:
            if (wrong := max(map(_share_wrong, found, expected))) > _MOST_WRONG:
                self._use(plain, f"the fast form gets {wrong:.0%} of an output wrong")
        self._is_checked = True

    def _plain(self) -> Runner:
        program = Program(self._nodes, self._device, half=False, channels_last=False)
        return Runner(program, self._sizes, max_graphs=0)

    def _use(self, plain: Runner, cause: str) -> None:
        first_line, *_ = cause.split("\n")
        self._warn(f"running in plain 32-bit floats, which is slower: {first_line}")
        self._runner, self._is_fast = plain, False


def _probe(like: Array) -> Array:
    """Pixels get text: in noise the networks see nothing, which a broken form would see too."""
    if like.dtype != np.uint8 or like.shape[3:] != (3,):
        return np.random.default_rng(0).standard_normal(like.shape).astype(like.dtype)
    line = np.full((48, 320, 3), 255, np.uint8)
    cv2.putText(line, "Check 2468 words", (8, 34), cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2)
    count, height, width, _ = like.shape
    tiled = np.tile(line, (height // 48 + 1, width // 320 + 1, 1))
    return np.stack([np.roll(tiled, -16 * row, 1)[:height, :width] for row in range(count)])


def _share_wrong(found: Array, expected: Array) -> float:
    if not np.isfinite(found).all():
        return 1.0
    tolerance = _TOLERANCE if found.dtype.kind == "f" else 0
    return float(np.mean(~np.isclose(found, expected, tolerance, tolerance)))

"""`scripts/bench gpu`: check that the CUDA path reads as the CPU path does, then measure it."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.measure import print_table, spread
from benchmarks.pages import numbered, page
from preprocess_ensemble.crop import crop_lines
from preprocess_ensemble.decode import decode
from router_bls.cli.common import WeightsOption, ready_weights
from router_bls.cli.files import files_in
from router_bls.ocr.engines.network import Compiler, Network
from router_bls.ocr.engines.onnx_runtime import NoCuda, OnnxRuntimeNetwork
from router_bls.ocr.engines.openvino_cpu import OpenVinoNetwork
from router_bls.ocr.networks.detector import Detector
from router_bls.ocr.networks.recogniser import Recogniser
from router_bls.protocol.errors import SetupError
from router_bls.protocol.tensors import Array
from router_bls.triton.repository import Repository
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest

_SAMPLE = Path(__file__).parent.parent / "docs" / "sample.png"
_LEAST_AGREEMENT = 0.95  # rounding may change a doubtful line, and no more

Reader = Callable[[Array], list[str]]


def gpu(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Default: rendered pages.")
    ] = None,
    weights: WeightsOption = None,
    device: Annotated[int, typer.Option(min=0, help="Which GPU.")] = 0,
    rounds: Annotated[int, typer.Option(min=1, help="Passes over the pages.")] = 5,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Run the same code on ONNX Runtime's CPU provider.")
    ] = False,
) -> None:
    """Detect and read pages on a GPU, in FP32 and FP16, with and without width buckets."""
    own = [file.read_bytes() for file in files_in(paths)] if paths else []
    pages = list(map(decode, own or [_SAMPLE.read_bytes(), page(*numbered(40))]))
    folder = ready_weights(Repository.bundled(), weights)
    engine = partial(OnnxRuntimeNetwork, gpu=None if rehearse else device)

    def unbatched(graph: bytes, specimens: Sequence[Array] = ()) -> Network:
        network = engine(graph, specimens)
        network.batches = False
        return network

    name = "CPU provider" if rehearse else "CUDA"
    try:
        readers = {
            "OpenVINO on the CPU": _reader(
                folder, partial(OpenVinoNetwork, small_inputs=True), "full"
            ),
            f"{name}, FP32, width buckets": _reader(folder, engine, "full"),
            f"{name}, FP16, width buckets": _reader(folder, engine, "low"),
            f"{name}, FP16, a line at a time": _reader(folder, unbatched, "low"),
        }
    except NoCuda as error:
        raise SetupError(f"No GPU to measure: {error}.") from None
    expected, *_ = texts = [[set(read(pixels)) for pixels in pages] for read in readers.values()]
    agreements = [
        sum(map(len, map(set.__and__, expected, found))) / max(1, sum(map(len, expected)))
        for found in texts
    ]
    for path, agreement in zip(readers, agreements, strict=True):
        if agreement < _LEAST_AGREEMENT:
            raise SetupError(f"{path} gives only {agreement:.0%} of the CPU path's lines.")
    passes = [[_rate(read, pages) for read in readers.values()] for _ in range(rounds)]
    rates = list(zip(*passes, strict=True))
    rows = [
        {
            "path": path,
            "same lines": f"{agreement:.1%}",
            "pages/s (min-max)": spread(own_rates, 2),
            "x CPU": f"{median(own_rates) / median(rates[0]):.2f}",
        }
        for path, agreement, own_rates in zip(readers, agreements, rates, strict=True)
    ]
    print_table(f"{len(pages)} pages, {rounds} rounds, one process and no server", rows)


def _reader(folder: Path, engine: Compiler, precision: str) -> Reader:
    def ingredients(model: str) -> tuple[Weights, Manifest, Compiler]:
        shipped = Manifest.read(Repository.bundled().folder / model / "1")
        manifest = shipped.model_copy(update={"precision": precision})
        return Weights(folder, manifest.weights), manifest, engine

    detector, recogniser = Detector(*ingredients("ocr_detect")), Recogniser(*ingredients("ocr_zh"))
    return lambda pixels: [
        text for text, _ in recogniser.read(crop_lines(pixels, detector.find(pixels)))
    ]


def _rate(read: Reader, pages: Sequence[Array]) -> float:
    started = time.perf_counter()
    for pixels in pages:
        read(pixels)
    return len(pages) / (time.perf_counter() - started)

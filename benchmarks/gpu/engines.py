"""The detector and a recogniser in one process, in each form that the GPU engine has."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Protocol

from benchmarks.gpu.agreement import Line, Pages, Texts, check_places
from benchmarks.measure import print_table, spread
from preprocess_ensemble.crop import crop_lines
from preprocess_ensemble.decode import decode
from router_bls.ocr.engines.network import Network, Recipe
from router_bls.ocr.networks.detector import Detector
from router_bls.ocr.networks.recogniser import Recogniser
from router_bls.protocol.errors import SetupError
from router_bls.protocol.tensors import Array
from router_bls.triton.repository import Repository
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest

_LAST_START = 180  # seconds after which no further round begins


class _Engine(Protocol):
    def __call__(self, recipe: Recipe, *, small_inputs: bool) -> Network: ...


@dataclass
class _Timed:
    network: Network
    seconds: float = 0

    def run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        started = time.perf_counter()
        outputs = self.network.run(inputs)
        self.seconds += time.perf_counter() - started
        return outputs

    def warm_up(self, shapes: Sequence[tuple[int, ...]], dtype: type) -> None:
        self.network.warm_up(shapes, dtype)


class _Reader:
    """Its first pass warms every shape that these pages have. `lines` are of its latest."""

    def __init__(
        self, pages: Sequence[Array], folder: Path, engine: _Engine, precision: str
    ) -> None:
        def weights_of(model: str) -> tuple[Weights, Manifest]:
            shipped = Manifest.read(Repository.bundled().folder / model / "1")
            manifest = shipped.model_copy(update={"precision": precision})
            return Weights(folder, manifest.weights), manifest

        def timed(recipe: Recipe, *, small: bool) -> Network:
            network = engine(recipe, small_inputs=small)
            self._networks.append(_Timed(network))
            return self._networks[-1]

        self._pages = pages
        self._networks: list[_Timed] = []
        self._detector = Detector(*weights_of("ocr_detect"), partial(timed, small=False))
        self._recogniser = Recogniser(*weights_of("ocr_zh"), partial(timed, small=True))
        self.rates: list[float] = []
        self.network_ms: list[float] = []
        self.lines = self._read()

    def measure(self) -> None:
        for network in self._networks:
            network.seconds = 0
        started = time.perf_counter()
        self.lines = self._read()
        self.rates.append(len(self._pages) / (time.perf_counter() - started))
        seconds = sum(network.seconds for network in self._networks)
        self.network_ms.append(1000 * seconds / len(self._pages))

    def _read(self) -> Pages:
        return list(map(self._read_page, self._pages))

    def _read_page(self, page: Array) -> list[Line]:
        boxes = self._detector.find(page)
        readings = zip(self._recogniser.read(crop_lines(page, boxes)), boxes, strict=True)
        return [Line(text, box.mean(axis=0).tolist()) for (text, _), box in readings]


def measure_engines(files: Sequence[bytes], folder: Path, gpu: int | None, rounds: int) -> Texts:
    """Returns what the reference read: OpenVINO if it is installed, or else plain torch."""
    started = time.perf_counter()
    pages = list(map(decode, files))
    device, device_name = _device(gpu)
    readers: dict[str, _Reader] = {}
    same: dict[str, str] = {}
    fallen_back: set[str] = set()
    for name, form in _forms(device, fallen_back).items():
        print(f"Loading and checking: {name}", file=sys.stderr)
        readers[name] = _Reader(pages, folder, *form)
        reference = next(iter(readers.values()))
        check_places(name, readers[name].lines, reference.lines)
    for _ in range(rounds):
        for name, reader in readers.items():
            reader.measure()
            same[name] = check_places(name, reader.lines, reference.lines)
        if time.perf_counter() - started > _LAST_START:
            break
    rows = [
        {
            "engine": f"{name} (FELL BACK)" if name in fallen_back else name,
            "same words": same[name],
            "pages/s (min-max)": spread(reader.rates, 2),
            "x first": f"{median(reader.rates) / median(reference.rates):.2f}",
            "ms a page in the networks": spread(reader.network_ms, 1),
        }
        for name, reader in readers.items()
    ]
    method = f"{len(pages)} pages, {len(reference.rates)} rounds, one process and no server"
    print_table(f"torch on {device_name}; {method}", rows)
    return [[line.text for line in lines] for lines in reference.lines]


def _device(gpu: int | None) -> tuple[str, str]:
    """torch's name for it, and ours."""
    import torch

    if gpu is None:
        return "cpu", "the CPU"
    if gpu >= torch.cuda.device_count():
        raise SetupError(f"No GPU to measure: torch {torch.__version__} sees no GPU {gpu}.")
    return f"cuda:{gpu}", torch.cuda.get_device_name(gpu)


def _forms(device: str, fallen_back: set[str]) -> dict[str, tuple[_Engine, str]]:
    from router_bls.ocr.engines.torch_gpu.network import TorchNetwork

    def form(name: str, precision: str, *, fast: bool = True, capture: bool = True) -> None:
        def warn(message: str) -> None:
            print(f"WARNING: in the row `{name}`, a network is {message}")
            fallen_back.add(name)

        engine = partial(TorchNetwork, device=device, warn=warn, fast=fast, capture=capture)
        forms[name] = engine, precision

    forms: dict[str, tuple[_Engine, str]] = {}
    if find_spec("openvino"):
        from router_bls.ocr.engines.openvino_cpu import OpenVinoNetwork

        forms["OpenVINO on the CPU"] = OpenVinoNetwork, "full"
    form("torch, plain", "full", fast=False)
    form("torch, fused, FP16", "low", capture=False)
    if device != "cpu":
        form("torch, fused, FP32, CUDA graphs", "full")
        form("torch, fused, FP16, CUDA graphs", "low")
    return forms

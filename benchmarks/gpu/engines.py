"""The detector and a recogniser in one process, in each form that the GPU engine has."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Protocol

from benchmarks.gpu.agreement import Texts, check
from benchmarks.measure import print_table, spread
from preprocess_ensemble.crop import crop_lines
from preprocess_ensemble.decode import decode
from router_bls.ocr.engines.network import Network
from router_bls.ocr.networks.detector import Detector
from router_bls.ocr.networks.recogniser import Recogniser
from router_bls.protocol.errors import SetupError
from router_bls.protocol.tensors import Array
from router_bls.triton.repository import Repository
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest

_LAST_START = 180  # seconds after which no further round begins


class _Engine(Protocol):
    def __call__(
        self, graph: bytes, specimens: Sequence[Array], *, small_inputs: bool
    ) -> Network: ...


@dataclass
class _Timed:
    network: Network
    batches: bool
    seconds: float = 0

    def run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        started = time.perf_counter()
        outputs = self.network.run(inputs)
        self.seconds += time.perf_counter() - started
        return outputs

    def warm_up(self, inputs: Sequence[Array]) -> None:
        self.network.warm_up(inputs)


class _Reader:
    """Its first pass gives `texts`, and warms every shape that these pages have."""

    def __init__(
        self, pages: Sequence[Array], folder: Path, engine: _Engine, precision: str
    ) -> None:
        def ingredients(model: str) -> tuple[Weights, Manifest]:
            shipped = Manifest.read(Repository.bundled().folder / model / "1")
            manifest = shipped.model_copy(update={"precision": precision})
            return Weights(folder, manifest.weights), manifest

        def timed(graph: bytes, specimens: Sequence[Array] = (), *, small: bool) -> Network:
            network = engine(graph, specimens, small_inputs=small)
            self._networks.append(_Timed(network, network.batches))
            return self._networks[-1]

        self._pages = pages
        self._networks: list[_Timed] = []
        self._detector = Detector(*ingredients("ocr_detect"), partial(timed, small=False))
        self._recogniser = Recogniser(*ingredients("ocr_zh"), partial(timed, small=True))
        self.rates: list[float] = []
        self.network_ms: list[float] = []
        self.texts = self._read()

    def measure(self) -> None:
        for network in self._networks:
            network.seconds = 0
        started = time.perf_counter()
        self._read()
        self.rates.append(len(self._pages) / (time.perf_counter() - started))
        seconds = sum(network.seconds for network in self._networks)
        self.network_ms.append(1000 * seconds / len(self._pages))

    def _read(self) -> Texts:
        crops = (crop_lines(page, self._detector.find(page)) for page in self._pages)
        return [[text for text, _ in self._recogniser.read(lines)] for lines in crops]


def measure_engines(files: Sequence[bytes], folder: Path, gpu: int | None, rounds: int) -> Texts:
    """Returns what the reference read: OpenVINO if it is installed, or else plain torch."""
    started = time.perf_counter()
    pages = list(map(decode, files))
    device, device_name = _device(gpu)
    readers = {name: _Reader(pages, folder, *form) for name, form in _forms(device).items()}
    reference = next(iter(readers.values()))
    same = {name: check(name, reader.texts, reference.texts) for name, reader in readers.items()}
    for _ in range(rounds):
        for reader in readers.values():
            reader.measure()
        if time.perf_counter() - started > _LAST_START:
            break
    rows = [
        {
            "engine": name,
            "same words": same[name],
            "pages/s (min-max)": spread(reader.rates, 2),
            "x first": f"{median(reader.rates) / median(reference.rates):.2f}",
            "ms a page in the networks": spread(reader.network_ms, 1),
        }
        for name, reader in readers.items()
    ]
    method = f"{len(pages)} pages, {len(reference.rates)} rounds, one process and no server"
    print_table(f"torch on {device_name}; {method}", rows)
    return reference.texts


def _device(gpu: int | None) -> tuple[str, str]:
    """torch's name for it, and ours."""
    import torch

    if gpu is None:
        return "cpu", "the CPU"
    if gpu >= torch.cuda.device_count():
        raise SetupError(f"No GPU to measure: torch {torch.__version__} sees no GPU {gpu}.")
    return f"cuda:{gpu}", torch.cuda.get_device_name(gpu)


def _forms(device: str) -> dict[str, tuple[_Engine, str]]:
    from router_bls.ocr.engines.torch_gpu.network import TorchNetwork

    def form(name: str, precision: str, *, fast: bool = True, capture: bool = True) -> None:
        def warn(message: str) -> None:
            print(f"WARNING: in the row `{name}`, a network is {message}")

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

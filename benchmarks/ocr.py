"""`scripts/bench ocr`: pages a second, latency, memory and F1, beside the peers."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import mean, median
from typing import Annotated

import numpy as np
import typer
from rich.progress import track

from benchmarks.contenders import ours, peer
from benchmarks.labelled import LabelledPage, f1_by_group, labelled_pages
from benchmarks.load import Round
from benchmarks.measure import memory_samples, print_table, spread
from benchmarks.peer import PEERS
from router_bls.cli.common import WeightsOption, ready_weights, stderr
from router_bls.client import Client
from router_bls.launcher.server import Ports, Settings, running
from router_bls.repository import Repository

_BASELINE = "RapidOCR"
_CLIENTS = (1, 2)


@dataclass
class Record:
    rounds: list[Round] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def rates(self) -> list[float]:
        return [len(each["pages"]) / each["seconds"] for each in self.rounds]


def ocr(
    folder: Annotated[Path, typer.Argument(help="Labelled pages: see docs/performance.md.")],
    weights: WeightsOption = None,
    models: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Also measure this choice. Repeatable.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Passes over the pages.")] = 3,
) -> None:
    """Read labelled pages with our server and with the peers, taking turns."""
    pages = labelled_pages(folder)
    files = [str(page.file) for page in pages]
    repository = Repository.bundled()
    settings = Settings(repository, Ports.free(), ready_weights(repository, weights))
    records: dict[tuple[str, int], Record] = defaultdict(Record)
    with ExitStack() as stack:
        peers = [stack.enter_context(peer(name)) for name in PEERS]
        server = stack.enter_context(running(settings))
        client = stack.enter_context(Client(settings.address(settings.ports.grpc)))
        choices = [None, *(models or ())]
        contenders = [*(ours(client, server.process.pid, choice) for choice in choices), *peers]
        for contender in contenders:
            contender.run(files[:2], 1)
        turns = list(product(range(rounds), contenders, _CLIENTS))
        for _, contender, clients in track(turns, "Measuring", console=stderr, auto_refresh=False):
            record = records[contender.name, clients]
            with memory_samples(contender.processes()) as samples:
                record.rounds.append(contender.run(files, clients))
            record.peak_bytes = max(record.peak_bytes, *samples)
    baseline = max(median(records[_BASELINE, clients].rates) for clients in _CLIENTS)
    rows = [_row(*key, record, baseline, pages) for key, record in records.items()]
    print_table(f"{len(pages)} pages, {rounds} rounds", rows)


def _row(
    name: str, clients: int, record: Record, baseline: float, pages: list[LabelledPage]
) -> dict[str, str]:
    latencies = [1000 * latency for each in record.rounds for latency in each["latencies"]]
    scores = f1_by_group(pages, record.rounds[0]["pages"])
    return {
        "engine": name,
        "clients": str(clients),
        "pages/s (min-max)": spread(record.rates, 2),
        f"x {_BASELINE}": f"{median(record.rates) / baseline:.2f}",
        **{f"p{rank} ms": f"{np.percentile(latencies, rank):.0f}" for rank in (50, 95)},
        "peak MB": f"{record.peak_bytes / 1e6:.0f}",
        **{f"F1 {group}": f"{score:.2f}" for group, score in scores.items()},
        "mean F1": f"{mean(scores.values()):.2f}",
    }

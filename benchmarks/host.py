"""`scripts/bench host`: what a page costs outside the networks, and so what could feed a GPU."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Annotated

import psutil
import typer

from benchmarks.contenders import ours
from benchmarks.measure import ocr_server, print_table, spread
from router_bls.cli.common import WeightsOption
from router_bls.cli.files import files_in
from router_bls.protocol.errors import SetupError
from router_bls.triton.machine import usable_cores
from router_bls.triton.repository import Repository
from router_bls.triton.workers import Workers

_REPLAY = Path(__file__).parent / "models" / "replay.py"
_WITH_NETWORKS = "ocr_detect", "ocr_script", "ocr_fast", "ocr_zh"
_PASSES_A_ROUND = 4
_MOST_TO_RECORD = 20  # each instance has to meet each page


def host(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Pages, or folders.")],
    weights: WeightsOption = None,
    rounds: Annotated[int, typer.Option(min=1, help="Repeats of the load.")] = 5,
) -> None:
    """Read pages on a server whose networks only replay what they answered before."""
    files = [str(file) for file in files_in(paths)]
    clients, pages = 2 * usable_cores(), _PASSES_A_ROUND * len(files)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ocr_server(weights, repository=_replaying(Path(scratch))) as (server, client),
    ):
        pipeline = ours(client, pid := server.process.pid, None)
        real = pipeline.run(files, 1)
        seconds = real["seconds"]
        for _ in range(_MOST_TO_RECORD):
            before, seconds = seconds, pipeline.run(files, clients)["seconds"]
            if seconds > 0.9 * before:
                break
        rates, costs = [], []
        for _ in range(rounds):
            used = _cpu_ms(pid)
            replayed = pipeline.run(_PASSES_A_ROUND * files, clients)
            costs.append(_cpu_ms(pid) - used)
            rates.append(pages / replayed["seconds"])
            if replayed["pages"] != _PASSES_A_ROUND * real["pages"]:
                raise SetupError("The replay gave other text than the networks did.")
    ms = {name: [cost[name] / pages for cost in costs] for name in sum(costs, Counter())}
    ms = dict(sorted(ms.items(), key=lambda each: -median(each[1])))
    ms["all"] = [cost.total() / pages for cost in costs]
    rows = [{"process": name, "CPU ms a page (min-max)": spread(ms[name], 1)} for name in ms]
    print_table(f"{len(files)} pages, {rounds} rounds, {clients} clients", rows)
    print(f"\n{spread(rates, 1)} pages a second, with the clients on the same cores")


def _replaying(scratch: Path) -> Repository:
    folder = shutil.copytree(Repository.bundled().folder, scratch / "models")
    for model in _WITH_NETWORKS:
        file = folder / model / "1" / "model.py"
        file.write_text(_REPLAY.read_text() + file.read_text())
    return Repository(folder)


def _cpu_ms(server_pid: int) -> Counter[str]:
    used: Counter[str] = Counter()
    workers = [(worker.model, worker.pid) for worker in Workers(server_pid).alive()]
    for name, pid in [("Triton", server_pid), *workers]:
        used[name] += round(1000 * sum(psutil.Process(pid).cpu_times()[:2]))
    return used

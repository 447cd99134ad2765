"""`scripts/bench start`: one page from a command to its exit, and a server's memory at rest."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.contenders import ours, peer, peers_python
from benchmarks.measure import ocr_server, print_table, spread
from router_bls.cli.common import WeightsOption
from router_bls.cli.files import files_in

_PEER = "faster-paddle"
_PEERS_COMMAND = """
import sys, faster_paddle
print(faster_paddle.OcrEngine(model_size="small").ocr(open(sys.argv[1], "rb").read())["bounds"])
"""


def start(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Pages, or folders.")],
    weights: WeightsOption = None,
    rounds: Annotated[int, typer.Option(min=1, help="Runs of each command.")] = 5,
) -> None:
    """Time a command that reads the first page. Then weigh a server that has read them all."""
    files = [str(file) for file in files_in(paths)]
    command = [str(Path(sys.executable).with_name("router-bls")), "ocr"]
    commands = {
        "router-bls": [*command, *(["--weights", str(weights)] if weights else []), files[0]],
        _PEER: [peers_python(), "-c", _PEERS_COMMAND, files[0]],
    }
    # The first turn fills the caches.
    _, *turns = [{name: _timed(commands[name]) for name in commands} for _ in range(rounds + 1)]
    resident = {}
    with ocr_server(weights) as (server, client), peer(_PEER) as other:
        for name, each in zip(
            commands, (ours(client, server.process.pid, None), other), strict=True
        ):
            each.run(files, 1)
            resident[name] = sum(process.memory_full_info().pss for process in each.processes())
    rows = [
        {
            "engine": name,
            "one page: s (min-max)": spread([turn[name] for turn in turns], 2),
            f"x {_PEER}": f"{median(turn[name] / turn[_PEER] for turn in turns):.1f}",
            f"MB after {len(files)} pages": f"{resident[name] / 1e6:.0f}",
        }
        for name in commands
    ]
    print_table(f"{Path(files[0]).name}, {rounds} rounds", rows)


def _timed(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started

"""The command: first the engines alone, then the whole server."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.gpu.agreement import check
from benchmarks.gpu.engines import measure_engines
from benchmarks.gpu.server import measure_server
from benchmarks.pages import numbered, page
from router_bls.cli.common import WeightsOption, ready_weights
from router_bls.cli.files import files_in
from router_bls.protocol.errors import SetupError
from router_bls.triton.repository import Repository

_SAMPLE = Path(__file__).parents[2] / "docs" / "sample.png"
_MOST_PAGES = 32


def gpu(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Up to 32 are read. Default: rendered pages."),
    ] = None,
    weights: WeightsOption = None,
    device: Annotated[int, typer.Option(min=0, help="Which GPU.")] = 0,
    rounds: Annotated[int, typer.Option(min=1, help="Passes over the pages.")] = 5,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Run the same code on torch's CPU device.")
    ] = False,
    no_server: Annotated[
        bool, typer.Option("--no-server", help="Only the engines: needs no Triton or OpenVINO.")
    ] = False,
) -> None:
    """Check the text that a GPU reads, then measure the engines alone and the whole server."""
    if not find_spec("torch"):
        raise SetupError("This needs torch: run `scripts/setup --gpu`, or `--torch` to rehearse.")
    own = [file.read_bytes() for file in files_in(paths)[:_MOST_PAGES]] if paths else []
    lines = numbered(2 if rehearse else 40)  # FP16 takes minutes for a whole page on a CPU
    files = own or ([page(*lines)] if rehearse else [_SAMPLE.read_bytes(), page(*lines)])
    folder = ready_weights(Repository.bundled(), weights)
    chosen = None if rehearse else device
    texts = measure_engines(files, folder, chosen, rounds)
    if not own:
        check("The reference", texts[-1:], [lines])
    if not no_server:
        print()
        measure_server(files, folder, chosen, rounds, texts)

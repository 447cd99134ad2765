"""Options and steps that several commands share."""

import json
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from router_bls.repository import Repository
from router_bls.weights.folder import WEIGHTS_VARIABLE, Weights, weights_folder
from router_bls.weights.hub import pull
from router_bls.weights.manifest import named_in
from router_bls.weights.pins import PINS

# No markup: what these print is often a user's text.
stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

RepositoryOption = Annotated[
    Path | None,
    typer.Option("--model-repository", metavar="DIR", help="Default: the bundled OCR pipeline."),
]
WeightsOption = Annotated[
    Path | None,
    typer.Option(
        "--weights",
        metavar="DIR",
        envvar=WEIGHTS_VARIABLE,
        help="A folder of weights. Default: your cache, filled from the hub.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def repository_at(folder: Path | None) -> Repository:
    return Repository(folder) if folder else Repository.bundled()


def ready_weights(repository: Repository, chosen: Path | None) -> Path:
    """A folder with all that the repository needs. Only the cache is filled from the hub."""
    folder = chosen or weights_folder()
    for name in named_in(repository):
        weights = Weights(folder, name)
        if chosen is None and name in PINS:
            with stderr.status(f"Checking {name}"):
                pull(weights)
        weights.require()
    return folder


def print_json(data: object) -> None:
    # A file name that is not UTF-8 comes out as JSON's own escapes.
    print(json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode())

"""`router-bls weights`."""

from typing import Annotated

import typer

from router_bls.cli.common import (
    JsonOption,
    RepositoryOption,
    WeightsOption,
    print_json,
    repository_at,
)
from router_bls.weights import hub
from router_bls.weights.folder import Weights, weights_folder
from router_bls.weights.manifest import needed_by

app = typer.Typer(no_args_is_help=True)


@app.command()
def pull(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Default: those that the repository names."),
    ] = None,
    model_repository: RepositoryOption = None,
    weights: WeightsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fetch pinned weights from the Hugging Face hub."""
    folder = weights or weights_folder()
    named = [Weights(folder, name) for name in names or ()]
    for wanted in named or needed_by(repository_at(model_repository), folder):
        fetched = hub.pull(wanted)
        if as_json:
            print_json({"name": wanted.name, "folder": str(wanted.path), "fetched": fetched})
        else:
            print(f"{'Fetched' if fetched else 'Already have'} {wanted.path}")

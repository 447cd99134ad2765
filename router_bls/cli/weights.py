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
from router_bls.weights.manifest import named_in

app = typer.Typer(help="Fetch model weights.", no_args_is_help=True)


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
    """Fetch weights from the Hugging Face hub, and check them against their pinned digests."""
    for name in names or named_in(repository_at(model_repository)):
        wanted = Weights(weights or weights_folder(), name)
        fetched = hub.pull(wanted)
        if as_json:
            print_json({"name": name, "folder": str(wanted.graph.parent), "fetched": fetched})
        else:
            print(f"{'Fetched' if fetched else 'Already have'} {wanted.graph.parent}")

"""What scripts/demo shows."""

import sys
from pathlib import Path

import typer

from router_bls.cli.common import WeightsOption, ready_weights, stderr
from router_bls.client import Client, Result
from router_bls.launcher.server import running
from router_bls.launcher.settings import Ports, Settings
from router_bls.protocol.errors import RouterError, SetupError
from router_bls.triton.repository import Repository
from router_bls.weights.hub import HubError

SAMPLE = Path(__file__).parent.parent / "docs" / "sample.png"
WAYS_ON = """There are two ways on:
  scripts/demo --weights DIR     use a folder that holds the weights
  scripts/demo --test-weights    try it on the test suite's copy, which comes from PyPI"""


def show(models: str, result: Result) -> None:
    calls = sorted(result.routing.calls, key=lambda call: call.model)
    ran = ", ".join(f"{call.model} ({call.rows} lines, {call.ms:.0f} ms)" for call in calls)
    print(f'\nmodels="{models}"\n  ran: {ran}')
    for line in result.pages[0].lines:
        print(f"  {line.model}  {line.confidence:.2f}  {line.text}")


def demo(weights: WeightsOption = None) -> None:
    repository = Repository.bundled()
    try:
        settings = Settings(repository, Ports.free(), ready_weights(repository, weights))
        settings.check()
        stderr.print("Starting Triton and warming up its models")
        with running(settings), Client(settings.address(settings.ports.grpc)) as client:
            for models in ("ocr_en", "ocr_zh", "ocr_en,ocr_zh"):
                show(models, client.ocr(SAMPLE, models=models))
    except HubError as error:
        sys.exit(f"{error}\n{WAYS_ON}")
    except (SetupError, RouterError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    typer.run(demo)

"""The benchmarks' command line."""

import sys

import typer

from benchmarks import (
    documents,
    gpu,
    ocr,
    padding,
    rollouts,
    routing,
    scale,
    scripts,
    soak,
    tenants,
    words,
)
from benchmarks.router_soak.command import router_soak
from router_bls.protocol.errors import RouterError, SetupError

app = typer.Typer(
    help="Measure router-bls beside its peers. Keep the machine quiet meanwhile.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(ocr.ocr)
app.command()(documents.documents)
app.command()(words.words)
app.command()(padding.padding)
app.command()(rollouts.rollouts)
app.command()(routing.routing)
app.command()(scale.scale)
app.command()(tenants.tenants)
app.command()(scripts.scripts)
app.command()(gpu.gpu)
app.command()(soak.soak)
app.command()(router_soak)


try:
    app(prog_name="scripts/bench")
except (SetupError, RouterError) as error:
    sys.exit(f"bench: {error}")

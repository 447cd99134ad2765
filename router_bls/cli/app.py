"""The tree of commands."""

import typer

from router_bls.cli import compare, console, health, new, ocr, rollout, routes, serve, tune, weights

app = typer.Typer(
    help="Dynamic model routing for NVIDIA Triton Inference Server.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serve.serve)
app.command()(ocr.ocr)
app.command()(new.new)
app.command()(health.health)
app.command()(tune.tune)
app.command()(compare.compare)
app.command()(rollout.rollout)
app.command()(console.console)
app.add_typer(weights.app, name="weights")
app.add_typer(routes.app, name="routes")

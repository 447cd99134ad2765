"""`router-bls compare`."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import track

from router_bls.cli.common import (
    JsonOption,
    RepositoryOption,
    TlsOption,
    TokenOption,
    WeightsOption,
    address_of,
    own_server,
    print_json,
    stderr,
)
from router_bls.cli.files import files_in, shown
from router_bls.cli.routes_file import LiveOption, RoutesFile
from router_bls.client import BadInput, Client
from router_bls.client.connection import Address
from router_bls.ocr.compare.labels import LabelledPage, is_page, labelled_pages
from router_bls.ocr.compare.report import report
from router_bls.ocr.compare.study import Case, summary
from router_bls.ocr.compare.sweep import Sweep, sweep
from router_bls.ocr.probe import refuses_options
from router_bls.protocol.errors import SetupError
from router_bls.routes.file.live import read_routes
from router_bls.routes.file.load import revision_of
from router_bls.tools.compare.lineup import Contender, opened_up

_FILE_SECONDS = 3600


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A route's name, or several.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Pages, perhaps with labels.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The report.")] = Path("compare.html"),
    url: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="A server's gRPC address. Default: start one."),
    ] = None,
    token: TokenOption = None,
    tls: TlsOption = None,
    routes: LiveOption = None,
    model_repository: RepositoryOption = None,
    weights: WeightsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run two OCR routes over the same files, and say how they differ and which is right."""
    if out.is_dir() or not out.parent.is_dir():
        raise SetupError("--out must name a file in a folder that exists.")
    labels = {page.file: page for page in labelled_pages(folder)}
    files = [file.absolute() for file in files_in([folder]) if is_page(file)]
    routes_file = RoutesFile(routes, model_repository, "ocr_router", None, as_json=as_json)
    table = routes_file.checked(data := read_routes(routes_file.path), routes_file.path)
    with ExitStack() as stack:
        if url:
            address = address_of(url, token, tls)
            contenders = [Contender.as_served(name, table) for name in (a, b)]
        else:
            contenders, data = opened_up((a, b), table, data)
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()), "routes.yaml")
            scratch.write_bytes(data)
            address = stack.enter_context(own_server(routes_file.repository, weights, scratch))
        cases = list(_cases(address, contenders, files, labels))
    if not cases:
        raise SetupError(f"No file in {shown(folder)} could be read.")

    sweeps = {}
    is_served = cases[0].passes[0].result.routing.revision == revision_of(data)
    for side, (name, contender) in enumerate(zip((a, b), contenders, strict=True)):
        if contender.below is not None and contender.steps and is_served:
            sweeps[name] = sweep(cases, side, contender.below)
        elif contender.below is not None:
            stderr.print(f"To sweep {name}, give the server's --routes, with its steps public.")
    found = summary((a, b), cases)
    _write(out, found, cases, sweeps)
    if as_json:
        swept = {name: [p._asdict() for p in each.points] for name, each in sweeps.items()}
        print_json({**found, "sweeps": swept, "report": str(out)})
    else:
        print(*_told(found), f"The report is {shown(out)}.", sep="\n")
    raise typer.Exit(len(cases) < len(files))


def _cases(
    address: Address,
    contenders: Sequence[Contender],
    files: Sequence[Path],
    labels: Mapping[Path, LabelledPage],
) -> Iterator[Case]:
    quiet = not stderr.is_terminal
    with Client(address.url, timeout=_FILE_SECONDS, token=address.token, tls=address.tls) as client:
        for number, file in enumerate(track(files, "Reading", console=stderr, disable=quiet)):
            try:
                # The two take turns to go first.
                yield Case.read(client, file, labels.get(file), contenders, b_first=number % 2 == 1)
            except (BadInput, OSError) as error:
                if any(refuses_options(client, models=each.models) for each in contenders):
                    raise
                stderr.print(f"router-bls: {shown(file)}: {getattr(error, 'strerror', error)}")


def _write(
    out: Path, found: Mapping[str, Any], cases: Sequence[Case], sweeps: Mapping[str, Sweep]
) -> None:
    try:
        out.write_text(report(found, cases, sweeps), "utf-8", "backslashreplace")
    except OSError as error:
        raise SetupError(f"Cannot write {shown(out)}: {error.strerror}.") from error


def _told(found: Mapping[str, Any]) -> Iterator[str]:
    for route in found["routes"]:
        times = "p50 {p50_ms:.0f} ms, p95 {p95_ms:.0f} ms".format(**route)
        rows = ", ".join(f"{count} rows to {model}" for model, count in route["rows"].items())
        score = "" if route["f1"] is None else f"; F1 {route['f1']:.2f}"
        yield f"{route['name']}: {times}; {rows or 'no rows'}{score}"
    yield "They agree on {agreement:.1%} of {lines} lines in {files} files.".format(**found)
    if found["f1_interval"]:
        interval = "95%: {:+.2f} to {:+.2f}".format(*found["f1_interval"])
        yield f"B less A: {found['f1_difference']:+.2f} points of F1 ({interval})."
    yield f"Verdict: {found['verdict']}."

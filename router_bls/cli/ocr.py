"""`router-bls ocr`."""

import sys
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from itertools import count
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import MofNCompleteColumn, Progress

from router_bls.cli.common import (
    JsonOption,
    TlsOption,
    TokenOption,
    WeightsOption,
    address_of,
    own_server,
    print_json,
    stderr,
)
from router_bls.cli.files import files_in, shown
from router_bls.client import Client, Options, Result
from router_bls.client.connection import Address
from router_bls.client.failures import Unreachable
from router_bls.ocr.draw import draw_boxes
from router_bls.ocr.probe import refuses_options
from router_bls.protocol.errors import BadInput, RouterError
from router_bls.protocol.limits import limits
from router_bls.protocol.parameters import Parameters
from router_bls.routes.file.router import live_routes
from router_bls.triton.repository import Repository

_IN_FLIGHT = 3  # enough to keep the stages busy


def ocr(
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Images, PDFs, or folders.")
    ],
    models: Annotated[
        str | None, typer.Option(metavar="A,B", help="Routes to run. Default: the default route.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="A server's gRPC address. Default: start one."),
    ] = None,
    token: TokenOption = None,
    tls: TlsOption = None,
    timeout: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="The longest wait for one file.")
    ] = 3600,
    weights: WeightsOption = None,
    as_json: JsonOption = False,
    draw: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also save each page there, boxes coloured by model."),
    ] = None,
) -> None:
    """Read the text in images and PDFs. A bad file is reported, and the rest are still read."""
    files = files_in(paths)
    failed = False
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(_IN_FLIGHT)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        address = (
            address_of(url, token, tls)
            if url
            else stack.enter_context(_own_server(weights, models))
        )
        client = Client(address.url, timeout=timeout, token=address.token, tls=address.tls)
        stack.enter_context(client)
        progress = stack.enter_context(_progress())
        readings = _read_ahead(pool, client, files, {"models": models})
        for file, reading in progress.track(readings, len(files), description="Reading"):
            try:
                result = reading.result()
                _show(file, result, as_json=as_json, titled=len(files) > 1)
                _tell_unread(file, result)
                if draw:
                    _save_drawing(file, result, draw)
            except (RouterError, OSError) as error:
                if isinstance(error, Unreachable | BrokenPipeError) or (
                    isinstance(error, BadInput) and refuses_options(client, models=models)
                ):
                    raise  # every file would fail the same way
                failed = True
                cause = error.strerror if isinstance(error, OSError) else str(error)
                stderr.print(f"router-bls: {shown(file)}: {cause}")
                if as_json:
                    print_json({"file": str(file), "error": cause})
    raise typer.Exit(failed)


def _own_server(weights: Path | None, models: str | None) -> AbstractContextManager[Address]:
    repository = Repository.bundled()
    if models is not None:  # a mistyped name should not cost a start
        live_routes(repository, "ocr_router").table.plan(Parameters({"models": models}))
    return own_server(repository, weights)


def _progress() -> Progress:
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=stderr,
        transient=True,
        disable=not stderr.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    )


def _read_ahead(
    pool: ThreadPoolExecutor, client: Client, files: Sequence[Path], options: Options
) -> Iterator[tuple[Path, Future[Result]]]:
    ahead: deque[tuple[Path, Future[Result]]] = deque()
    for file in files:
        ahead.append((file, pool.submit(_read, client, file, options)))
        if len(ahead) > _IN_FLIGHT:
            yield ahead.popleft()
    yield from ahead


def _read(client: Client, file: Path, options: Options) -> Result:
    limits().check("file_bytes", file.stat().st_size, "the file", "bytes")  # before it is in memory
    return client.ocr(file, **options)


def _show(file: Path, result: Result, *, as_json: bool, titled: bool) -> None:
    if as_json:
        print_json({"file": str(file), **result.model_dump(mode="json", exclude_unset=True)})
    elif titled:
        print(f"==> {shown(file)} <==\n{result.text}\n")
    elif result.text:
        print(result.text)


def _tell_unread(file: Path, result: Result) -> None:
    kinds = Counter(
        (line.script, line.needs) if line.needs else (None, None)
        for page in result.pages
        for line in page.unread
    )
    for (script, needs), total in kinds.items():
        lines = "1 line was" if total == 1 else f"{total} lines were"
        cause = (
            f"the server has no recogniser for {script.title()}. To get one, {needs}"
            if script
            else "too unclear. --json gives the boxes, under `unread`"
        )
        stderr.print(f"router-bls: {shown(file)}: {lines} not read: {cause}.")


def _save_drawing(file: Path, result: Result, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(1, len(result.pages) + 1):
        stem = file.stem[:50] + (f".page{number}" if len(result.pages) > 1 else "")
        names = (f"{stem}.boxes{f'.{n}' if n > 1 else ''}.png" for n in count(1))
        target = next(folder / name for name in names if not (folder / name).exists())
        draw_boxes(file.read_bytes(), result, number).save(target, compress_level=1)
        stderr.print(f"Drew {shown(target)}")

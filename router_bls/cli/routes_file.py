"""The router and the routes file that a command is about."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from router_bls.cli.common import (
    print_json,
    repository_at,
)
from router_bls.cli.remote import Remote
from router_bls.client.connection import Address
from router_bls.protocol.errors import SetupError
from router_bls.routes.file.document import RoutesError
from router_bls.routes.file.load import load
from router_bls.routes.file.router import no_loop
from router_bls.routes.table import Table
from router_bls.triton.repository import ROUTES_SUFFIX, Repository

LiveOption = Annotated[
    Path | None,
    typer.Option("--routes", metavar="FILE", help="The file that the server reads, as for serve."),
]
RouterOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which router, if the repository has several.")
]
MetricsOption = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST:PORT", help="Each replica's metrics. Default: 127.0.0.1:8002."),
]
LOCAL_METRICS = ("127.0.0.1:8002",)


class RoutesFile:
    """A router, its routes file, and what routes for it must be checked against."""

    def __init__(
        self,
        file: Path | None,
        folder: Path | None,
        router: str | None,
        address: Address | None,
        *,
        as_json: bool,
    ) -> None:
        if file and file.name.endswith(ROUTES_SUFFIX):  # its name and place say whose it is
            named = file.name.removesuffix(ROUTES_SUFFIX)
            if ((folder or file.parent) / named).is_dir():
                folder, router = folder or file.parent, router or named
        self.repository = repository = repository_at(folder)
        self.router = router = router or _only_router(repository)
        self.path = repository.routes_file(router, file)
        self._as_json = as_json
        self._checks = [no_loop(router, repository.configs())]
        if address:
            remote = Remote(address)
            self._checks += [no_loop(router, remote.configs), remote.lacks]

    def checked(self, data: bytes, source: object) -> Table:
        try:
            return load(data, *self._checks)
        except RoutesError as error:
            if self._as_json:
                print_json({"ok": False, "mistakes": list(map(vars, error.mistakes))})
            else:
                for mistake in error.mistakes:
                    print(f"{source}: {mistake}", file=sys.stderr)
            raise typer.Exit(1) from None

    def done(self, table: Table, message: str) -> None:
        if self._as_json:
            print_json({"ok": True, "file": str(self.path), "revision": table.revision})
        else:
            print(message)


def _only_router(repository: Repository) -> str:
    routers = repository.routers()
    if len(routers) != 1:
        found = ", ".join(routers) or f"no *{ROUTES_SUFFIX} file"
        raise SetupError(f"{repository.folder} has {found}: name a router with --router.")
    return routers[0]

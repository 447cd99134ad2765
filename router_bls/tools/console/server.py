"""What the server at the gRPC address has loaded."""

from collections.abc import Iterator
from contextlib import closing

from router_bls.client.connection import Address, Connection
from router_bls.client.failures import explained
from router_bls.protocol.errors import unknown
from router_bls.routes.table import Table
from router_bls.triton.repository import Config


class Loaded:
    def __init__(self, address: Address) -> None:
        """On a new connection, which finds a server that is back at once."""
        self._url = address.url
        with closing(Connection(address)) as connection, explained(address.url):
            self._versions = connection.loaded_versions()

    def lacks(self, router: str, table: Table | None) -> Iterator[str]:
        if router not in self._versions:
            yield (
                f"The server at {self._url} has not loaded the router {router!r}. "
                "Check --url, --model-repository and --router."
            )
            return
        for route, target in table.targets if table else ():
            if not target.must_be_loaded:
                continue
            start = f"Route {route!r} names what is not loaded at {self._url}"
            if (versions := self._versions.get(target.model)) is None:
                yield f"{start}: {unknown('model', target.model, self._versions, most=5)}."
            elif target.version is not None and target.version_name not in versions:
                yield f"{start}: {target}. It has version {', '.join(sorted(versions, key=int))}."


def config_at(address: Address, model: str) -> Config:
    with closing(Connection(address)) as connection, explained(address.url):
        return Config.of(connection.ask("get_model_config", model).config)

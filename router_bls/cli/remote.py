"""What a running server has loaded, for checking routes against it."""

from collections import defaultdict
from contextlib import closing

from router_bls.client.connection import Address, Connection
from router_bls.client.failures import explained
from router_bls.protocol.errors import unknown
from router_bls.routes.kinds.model import Model
from router_bls.triton.repository import Config


class Remote:
    def __init__(self, address: Address) -> None:
        self._url = address.url
        self._versions: dict[str, list[str]] = defaultdict(list)
        with closing(Connection(address)) as connection, explained(address.url):
            # The statistics list what is loaded too, and need no administrator's token.
            for entry in connection.ask("get_inference_statistics").model_stats:
                self._versions[entry.name].append(entry.version)
            self.configs = {
                name: Config.of(connection.ask("get_model_config", name).config)
                for name in self._versions
            }

    def versions(self, model: str) -> list[int]:
        return sorted(map(int, self._versions.get(model, ())))

    def lacks(self, target: Model) -> str | None:
        if target.url:  # which is on another server
            return None
        if target.model not in self._versions:
            return f"not loaded at {self._url}: {unknown('model', target.model, self._versions)}"
        versions = self._versions[target.model]
        if target.version is not None and target.version_name not in versions:
            return (
                f"version {target.version} of {target.model!r} is not loaded at {self._url} "
                f"(loaded: {', '.join(versions)})"
            )
        return None

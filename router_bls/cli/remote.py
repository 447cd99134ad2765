"""What a running server has loaded, for checking routes against it."""

from collections import defaultdict

import tritonclient.grpc as grpc

from router_bls.client.failures import explained
from router_bls.errors import unknown
from router_bls.repository import Config
from router_bls.routes.model import Model

_PATIENCE_SECONDS = 10


class Remote:
    def __init__(self, url: str) -> None:
        self._url = url
        self._versions: dict[str, list[str]] = defaultdict(list)
        with explained(url), grpc.InferenceServerClient(url) as triton:
            for entry in triton.get_model_repository_index(client_timeout=_PATIENCE_SECONDS).models:
                if entry.state == "READY":
                    self._versions[entry.name].append(entry.version)
            self.configs = {
                name: Config.of(
                    triton.get_model_config(name, client_timeout=_PATIENCE_SECONDS).config
                )
                for name in self._versions
            }

    def lacks(self, target: Model) -> str | None:
        if target.model not in self._versions:
            return f"not loaded at {self._url}: {unknown('model', target.model, self._versions)}"
        versions = self._versions[target.model]
        if target.version is not None and target.version_name not in versions:
            return (
                f"version {target.version} of {target.model!r} is not loaded at {self._url} "
                f"(loaded: {', '.join(versions)})"
            )
        return None

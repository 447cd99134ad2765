"""Triton's statistics and model control, on a server that we started.

Over HTTP, which has no TLS to get in the way, and whose JSON keeps the fields of a config that
our client library may not know.
"""

import http.client
import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote

from google.protobuf.json_format import ParseDict
from tritonclient.grpc.model_config_pb2 import ModelConfig
from tritonclient.grpc.service_pb2 import ModelStatisticsResponse

from router_bls.launcher.settings import Settings
from router_bls.launcher.usage import Usage
from router_bls.protocol.errors import SetupError

_ASK_SECONDS, _LOAD_SECONDS = 10, 600


class Control:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def usage(self) -> dict[str, Usage]:
        """Of each loaded model, over all its versions, since it was loaded."""
        found = self._call("read the statistics", "GET", "models/stats")
        totals: dict[str, Usage] = defaultdict(Usage)
        for each in ParseDict(found, ModelStatisticsResponse(), True).model_stats:
            totals[each.name] += Usage.of(each)
        return dict(totals)

    def versions(self, *states: str) -> dict[str, list[str]]:
        """Of each model, those that are in one of these states."""
        found = defaultdict(list)
        for entry in self._call("list the models", "POST", "repository/index"):
            if entry.get("state") in states:
                found[entry["name"]].append(entry["version"])
        return dict(found)

    def config(self, model: str) -> Any:
        return ParseDict(self._config(model), ModelConfig(), ignore_unknown_fields=True)

    def loaded(self) -> dict[str, Any]:
        """The config of each loaded model."""
        return {model: self.config(model) for model in self.versions("READY")}

    def computing(self) -> dict[str, Any]:
        """The configs of the loaded models that compute, and that hold no sessions."""
        routers = self._settings.repository.routers()
        return {
            model: config
            for model, config in self.loaded().items()
            if config.WhichOneof("scheduling_choice") in (None, "dynamic_batching")
            and "calls" not in config.parameters
            and model not in routers
        }

    def load(self, model: str, edit: Callable[[dict[str, Any]], None] | None = None) -> None:
        """From disk, or with an edit of its config. The old instances serve meanwhile."""
        parameters = {}
        if edit:
            edit(config := self._config(model))
            parameters["config"] = json.dumps(config)
        path, body = f"repository/models/{quote(model)}/load", {"parameters": parameters}
        self._call(f"load {model!r}", "POST", path, body, _LOAD_SECONDS)

    def turn_unready(self) -> None:
        """And go on serving. Triton has no switch for that, but a failed load does it."""
        parameters = {"config": json.dumps({"backend": "none"}), "file:1/nothing": "AA=="}
        with suppress(SetupError):
            self._call(
                "", "POST", "repository/models/router_bls_stopping/load", {"parameters": parameters}
            )

    def unload(self, model: str) -> None:
        """It takes no new requests from now on, and goes once it has answered the others."""
        self._call(f"unload {model!r}", "POST", f"repository/models/{quote(model)}/unload")

    def _config(self, model: str) -> Any:
        return self._call(f"read the config of {model!r}", "GET", f"models/{quote(model)}/config")

    def _call(
        self, action: str, method: str, path: str, body: object = None, seconds: int = _ASK_SECONDS
    ) -> Any:
        settings = self._settings
        connection = http.client.HTTPConnection(
            settings.http_host, settings.ports.http, timeout=seconds
        )
        try:
            with closing(connection):
                connection.request(
                    method, f"/v2/{path}", json.dumps(body) if body else None, settings.tokens
                )
                reply = connection.getresponse()
                found = json.loads(reply.read() or "{}")
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise SetupError(f"Cannot {action}: {error}.") from error
        if reply.status != http.HTTPStatus.OK:
            cause = str(found.get("error")).partition("\n")[0].rstrip(".")
            raise SetupError(f"Cannot {action}: {cause}.")
        return found

"""The client of Triton's administrative API, for `serve` and for a server's own models.

It asks over HTTP, which costs least, and whose JSON keeps the fields of a config that our protobuf
may not know. It loads over gRPC where it can: Triton loads on the HTTP thread that was asked, and
every caller whose connection is on that thread waits until the load ends.
"""

import http.client
import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote

from router_bls.protocol.errors import Unavailable, from_message

ASK_SECONDS, LOAD_SECONDS = 10, 600
_RETRIES = 3


class Refused(Unavailable):
    """The server has answered, with an error."""


class Unusable(Unavailable):
    """The gRPC port has not carried a request or its answer, which the HTTP port still may."""


class Admin:
    """Each method waits, and raises an `Unavailable` whose words are fit for a caller."""

    def __init__(
        self, address: str | None, rules: Sequence[str] = (), grpc: "Admin | None" = None
    ) -> None:
        """`rules` are the server's values of `--http-restricted-api`."""
        self.address, self._rules, self._grpc = address, rules, grpc

    def is_ready(self, model: str) -> bool:
        try:
            self._call("health", "GET", f"models/{quote(model)}/ready")
        except Refused:
            return False
        return True

    def config(self, model: str) -> Any:
        """As JSON, with all that Triton filled in at the load."""
        return self._call("model-config", "GET", f"models/{quote(model)}/config")

    def statistics(self) -> Any:
        for _ in range(_RETRIES):
            with suppress(Refused):  # a model was unloaded while Triton went through them
                return self._statistics()
        return self._statistics()

    def versions(self) -> dict[str, list[str]]:
        """The loaded ones, by model."""
        found = defaultdict(list)
        for entry in self.statistics():
            found[entry["name"]].append(entry["version"])
        return dict(found)

    def index(self, *states: str) -> set[str]:
        """All models, or those in these states. Triton lists each bucket anew, which is slow."""
        found = self._by_either_port(lambda port: port._entries())
        return {entry["name"] for entry in found if not states or entry.get("state") in states}

    def load(self, model: str, config: Any = None, **files: bytes) -> None:
        """From the repository, or with this config as JSON. The old instances serve meanwhile."""
        parameters = {"config": json.dumps(config), **files} if config else {}
        self._by_either_port(lambda port: port._change(model, "load", parameters))

    def unload(self, model: str, *, with_steps: bool = False) -> None:
        """It takes no new requests from now on, and goes once it has answered the others."""
        parameters = {"unload_dependents": with_steps}
        self._by_either_port(lambda port: port._change(model, "unload", parameters))

    def _by_either_port(self, ask: Callable[["Admin"], Any]) -> Any:
        """To ask twice does no harm: a second load waits for the first."""
        with suppress(Unusable):
            if self._grpc:
                return ask(self._grpc)
        return ask(self)

    def _statistics(self) -> Any:
        return self._call("statistics", "GET", "models/stats")["model_stats"]

    def _entries(self) -> Any:
        return self._call("model-repository", "POST", "repository/index", "", LOAD_SECONDS)

    def _change(self, model: str, action: str, parameters: dict[str, Any]) -> None:
        path = f"repository/models/{quote(model)}/{action}"
        body = json.dumps({"parameters": parameters}, default=lambda file: b64encode(file).decode())
        self._call("model-repository", "POST", path, body, LOAD_SECONDS)

    def _call(
        self, api: str, method: str, path: str, body: str = "", seconds: int = ASK_SECONDS
    ) -> Any:
        if not self.address:
            raise Unavailable("the server's ports are turned off, or shared with other servers")
        try:
            with closing(http.client.HTTPConnection(self.address, timeout=seconds)) as connection:
                connection.request(method, f"/v2/{path}", body, tokens_for(api, self._rules))
                reply = connection.getresponse()
                found = json.loads(reply.read().decode(errors="replace") or "{}", strict=False)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Unavailable(f"the server's HTTP port does not answer: {error}") from None
        if reply.status != http.HTTPStatus.OK:
            raise refusal(str(found.get("error")))
        return found


def refusal(message: str) -> Refused:
    return Refused(str(from_message(message.rpartition(" state: ")[2])).rstrip(".;"))


def tokens_for(api: str, rules: Sequence[str]) -> dict[str, str]:
    """What one of Triton's restricted APIs needs, by header."""
    parts = (rule.partition(":") for rule in rules)
    tokens = (token.partition("=") for apis, _, token in parts if api in apis.split(","))
    return {header: value for header, _, value in tokens}

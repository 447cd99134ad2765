"""The HTTP port of the server that a model runs in."""

import http.client

from router_bls.triton.command_line import server_option, server_options, server_switch

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class OwnServer:
    def __init__(self) -> None:
        self.is_served = server_switch("--allow-http", default=True)
        host = server_option("--http-address") or "0.0.0.0"
        self._host = _ANY_ADDRESS.get(host, host)
        self._port = int(server_option("--http-port") or 8000)
        self._rules = [rule.partition(":") for rule in server_options("--http-restricted-api")]

    def connect(self, seconds: float) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self._host, self._port, timeout=seconds)

    def headers(self, api: str) -> dict[str, str]:
        """The token that one of Triton's restricted APIs needs, if any."""
        tokens = (token.partition("=") for apis, _, token in self._rules if api in apis.split(","))
        return {header: value for header, _, value in tokens}

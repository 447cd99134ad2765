"""The ports of the server that a model runs in, or that `serve` has started."""

from typing import NamedTuple

from router_bls.protocol.access import GRPC_PREFIX, IPV6_PREFIX, host_and_port
from router_bls.protocol.errors import SetupError
from router_bls.triton.admin import Admin, tokens_for
from router_bls.triton.command_line import Flags, server_option, server_options, server_switch

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def own_admin() -> Admin:
    """With neither port of use, it has no address."""
    is_shared = server_switch("--reuse-http-port", default=False)
    if server_switch("--allow-http", default=True) and not is_shared:
        address = host_and_port(_host("--http-address"), server_option("--http-port") or 8000)
        return Admin(address, server_options("--http-restricted-api"), grpc_admin())
    return grpc_admin() or Admin(None)


def grpc_admin(flags: Flags = None) -> Admin | None:
    from router_bls.triton.grpc_admin import GrpcAdmin  # slow to import, and most stages need none

    try:
        host, port, has_tls, _ = own_grpc(flags)
    except SetupError:
        return None
    rules = server_options("--grpc-restricted-protocol", flags)
    return GrpcAdmin(host, port, rules, has_tls=has_tls)


class OwnGrpc(NamedTuple):
    host: str
    port: int
    has_tls: bool
    headers: dict[str, str]
    """For inference."""


def own_grpc(flags: Flags = None) -> OwnGrpc:
    """Raises a `SetupError` if it is off, wants a client's certificate, or is shared."""
    for flag, usual in (
        ("--allow-grpc", True),
        ("--grpc-use-ssl-mutual", False),
        ("--reuse-grpc-port", False),
    ):
        if server_switch(flag, flags, default=usual) != usual:
            raise SetupError(
                "A streaming router reads its models through this server's gRPC port, since "
                f"concurrent BLS streams can deadlock. Start Triton without {flag}."
            )
    host, port = _host("--grpc-address", flags), int(server_option("--grpc-port", flags) or 8001)
    tokens = tokens_for("inference", server_options("--grpc-restricted-protocol", flags))
    headers = {GRPC_PREFIX + header: token for header, token in tokens.items()}
    return OwnGrpc(host, port, server_switch("--grpc-use-ssl", flags, default=False), headers)


def _host(flag: str, flags: Flags = None) -> str:
    host = (server_option(flag, flags) or "0.0.0.0").removeprefix(IPV6_PREFIX).strip("[]")
    return _ANY_ADDRESS.get(host, host)

"""Who may reach a server: loopback, and tokens as Triton's restricted APIs take them."""

import ipaddress
import re
import socket

from router_bls.protocol.errors import SetupError

TOKEN_VARIABLE, ADMIN_TOKEN_VARIABLE = "ROUTER_BLS_TOKEN", "ROUTER_BLS_ADMIN_TOKEN"
TOKEN_HEADER, ADMIN_TOKEN_HEADER = "router-bls-token", "router-bls-admin-token"
GRPC_PREFIX = "triton-grpc-protocol-"
IPV6_PREFIX = "ipv6:"
"""Before such an address in Triton's flags for HTTP and metrics."""

CALLING_APIS = "inference,metadata,model-config,statistics"
ADMIN_APIS = "model-repository,shared-memory,trace,logging"


def is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return False
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


def host_and_port(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def checked_token(token: str) -> str:
    """Less the line end that it has when it comes from a file."""
    if not re.fullmatch(r"[\w.~+/=-]+", token.strip(), re.ASCII):
        raise SetupError("A token must be letters, digits and any of . _ ~ + / = -")
    return token.strip()

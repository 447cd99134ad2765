"""What a server is started with."""

import secrets
import socket
import ssl
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from router_bls.launcher.call_graph import CallGraph
from router_bls.protocol import access
from router_bls.protocol.errors import SetupError, unknown
from router_bls.protocol.limits import limits
from router_bls.routes_file.review import live_routes
from router_bls.telemetry.log.settings import LogSettings
from router_bls.triton.repositories import Repositories
from router_bls.triton.repository import Repository

CACHE_MB = 128


class Ports(NamedTuple):
    http: int
    grpc: int
    metrics: int

    @classmethod
    def free(cls) -> "Ports":
        with ExitStack() as stack:
            held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            return cls(*(listener.getsockname()[1] for listener in held))


@dataclass(frozen=True)
class Settings:
    repository: Repository
    ports: Ports
    weights: Path
    routes: Path | None = None
    host: str = "127.0.0.1"
    cache_mb: int = 0
    token: str | None = field(default=None, repr=False)
    admin_token: str | None = field(default=None, repr=False)
    tls: tuple[Path, Path] | None = None
    """For gRPC: a certificate and its key."""
    offers_http: bool = True
    more_flags: tuple[str, ...] = ()
    models: tuple[str, ...] | None = None
    """Those to load at the start. With none, all but those on demand."""
    preloads: bool = False
    """Whether to load those on demand at the start too. They then stay loaded."""
    is_for_one_run: bool = False
    """If so, its models warm nothing up, and it is killed at the end."""
    _own_token: str = field(default_factory=secrets.token_hex, repr=False)

    @property
    def http_host(self) -> str:
        """The launcher and the routers use HTTP themselves, so it always listens somewhere."""
        return self.host if self.offers_http else "127.0.0.1"

    def address(self, port: int) -> str:
        return access.host_and_port(self.host, port)

    def check(self) -> None:
        limits()
        if log := LogSettings.from_environment():
            log.check()
        if len(set(self.ports)) < len(self.ports):
            raise SetupError("The HTTP, gRPC and metrics ports must differ.")
        for name, port in self.ports._asdict().items():
            check_port(self.http_host if name == "http" else self.host, port, f"--{name}-port")
        profiles = {file.stem for file in self.repository.profile_files()}
        if (profile := self.repository.profile) is not None and not (
            profile in profiles or self.has_bucket
        ):
            raise SetupError(f"Cannot use {unknown('profile', profile, profiles)}.")
        routers = self.repository.routers()
        if len({self.repository.routes_file(name, self.routes) for name in routers}) < len(routers):
            raise SetupError(
                f"One routes file cannot serve {' and '.join(routers)}: "
                "give --routes a folder with a file for each."
            )
        for router in routers:
            live_routes(self.repository, router, self.routes)
        if self.tls:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*self.tls, password="")
            except OSError as error:
                raise SetupError(
                    "--tls-cert and --tls-key must be a PEM certificate and its unlocked key."
                ) from error

    def access_rules(self) -> list[str]:
        """In Triton's form. With no admin token, only we administer a wide or guarded server."""
        is_open = access.is_loopback(self.host) and not self.token
        admin = self.admin_token or (None if is_open else self._own_token)
        rules = {
            f"{access.CALLING_APIS}:{access.TOKEN_HEADER}": self.token,
            f"{access.ADMIN_APIS}:{access.ADMIN_TOKEN_HEADER}": admin,
        }
        return [f"{rule}={access.checked_token(token)}" for rule, token in rules.items() if token]

    @property
    def places(self) -> list[Path | str]:
        """Each folder, and each bucket's address."""
        if isinstance(each := self.repository, Repositories):
            return [*(local.folder for local in each.local), *each.buckets]
        return [each.folder]

    @property
    def has_bucket(self) -> bool:
        return any(isinstance(place, str) for place in self.places)

    def may_have(self, model: str) -> bool:
        return self.has_bucket or self.repository.has_model(model)

    def call_graph(self) -> CallGraph:
        return CallGraph(self.repository, self.routes)

    def left_out(self) -> set[str]:
        """The models that the routers load and unload, as the files are now."""
        return set() if self.preloads else self.call_graph().on_demand()

    def is_strict(self) -> bool:
        """Whether the server is ready only while no model is loading, unloading or broken."""
        return self.preloads or not self.call_graph().uses_demand

    def flags(self) -> list[str]:
        if (models := self.models) is None:
            # Of a bucket's models, we know only those that the routes name.
            named = self.call_graph().always_loaded() if self.has_bucket else set()
            kept = named.union(self.repository.models()) - self.left_out()
            models = ("*",) if self.is_strict() else tuple(sorted(kept))
        flags = [
            "--model-control-mode=explicit",
            *(f"--load-model={model}" for model in models),
            *([] if self.is_strict() else ["--strict-readiness=false"]),
            # One-row calls for a batch of 64 that runs and one that fills, and a few to spare.
            "--backend-config=python,thread-pool-size=136",
        ]
        if self.cache_mb:
            flags.append(f"--cache-config=local,size={self.cache_mb << 20}")
        if self.repository.profile:
            flags.append(f"--model-config-name={self.repository.profile}")
        return [*flags, *self.port_flags()]

    def port_flags(self) -> list[str]:
        """How the server is reached, and then the user's own flags, which may change that."""
        flags = [
            *(f"--{name}-port={port}" for name, port in self.ports._asdict().items()),
            f"--http-address={_for_http(self.http_host)}",
            f"--metrics-address={_for_http(self.host)}",
            f"--grpc-address={self.address(0).removesuffix(':0')}",
        ]
        for rule in self.access_rules():
            flags += [f"--http-restricted-api={rule}", f"--grpc-restricted-protocol={rule}"]
        if self.tls:
            certificate, key = self.tls
            flags += ["--grpc-use-ssl=1", f"--grpc-server-cert={certificate}"]
            # Triton reads a root certificate even when it asks clients for none.
            flags += [f"--grpc-server-key={key}", f"--grpc-root-cert={certificate}"]
        return [*flags, *self.more_flags]


def check_port(host: str, port: int, flag: str) -> None:
    try:
        family, address = _resolved(host)
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((address, port))
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host}:{port} ({error.strerror}): choose another {flag} or --host."
        ) from error


def _resolved(host: str) -> tuple[socket.AddressFamily, str]:
    """IPv4, if the name has both."""
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    return family, str(address[0])


def _for_http(host: str) -> str:
    """Given a name or a bare IPv6 address, Triton would listen on 255.255.255.255."""
    family, address = _resolved(host)
    return address if family == socket.AF_INET else access.IPV6_PREFIX + address

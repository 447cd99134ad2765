"""What would stop a server, found before it starts and said in one sentence."""

import re
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from router_bls.protocol.errors import SetupError


def check_python(version: Sequence[object] = sys.version_info) -> None:
    if tuple(version[:2]) not in ((3, 10), (3, 11), (3, 12)):
        raise SetupError(f"router-bls needs Python 3.10 to 3.12, not {version[0]}.{version[1]}.")


def check_stub(stub: Path, environment: Mapping[str, str]) -> None:
    """Triton waits for ever on a model process that cannot start."""
    ours = sysconfig.get_python_version()
    linked = re.search(rb"libpython(3\.\d+)\.so", stub.read_bytes())
    if linked and (theirs := linked[1].decode()) != ours:
        raise SetupError(
            f"This Triton runs its models on Python {theirs}, and router-bls is installed for "
            f"{ours}: install it with python{theirs}."
        )
    try:
        tried = subprocess.run([stub], env=environment, capture_output=True, text=True, check=False)
    except OSError as error:
        raise SetupError(
            f"Cannot run {stub} ({error.strerror}): if that is a temporary copy, "
            "choose another TMPDIR."
        ) from error
    if missing := re.search(r"error while loading shared libraries: ([^:]+)", tried.stderr):
        raise SetupError(
            f"Triton's Python backend needs {missing[1]}: install it, "
            "or use a Python that was built with its shared library."
        )


def check_port(host: str, port: int, flag: str) -> None:
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host}:{port} ({error.strerror}): choose another {flag} or --host."
        ) from error

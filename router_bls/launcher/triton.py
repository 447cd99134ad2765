"""Which `tritonserver` to run: NVIDIA's image has one, and the nvidia-pytriton wheel another."""

import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from router_bls.launcher.checks import check_python, check_stub
from router_bls.protocol.errors import SetupError

HOME_VARIABLE = "ROUTER_BLS_TRITON"


@dataclass(frozen=True)
class Triton:
    command: list[str]
    environment: dict[str, str]


def find_triton(scratch: Path) -> Triton:
    """`scratch` must outlive the server."""
    # Each model's process takes its packages from the first `python3` on PATH.
    environment = _prepend(dict(os.environ), "PATH", Path(sys.executable).parent)
    if home := os.environ.get(HOME_VARIABLE):
        binary = Path(home, "bin", "tritonserver")
        if not os.access(binary, os.X_OK):
            raise SetupError(f"{HOME_VARIABLE} is {home}, which has no bin/tritonserver.")
        return Triton(
            [
                str(binary),
                f"--backend-directory={home}/backends",
                f"--cache-directory={home}/caches",
            ],
            environment,
        )
    return _from_wheel(scratch, environment)


def _from_wheel(scratch: Path, environment: dict[str, str]) -> Triton:
    spec = find_spec("pytriton")
    if spec is None or spec.origin is None:
        raise SetupError(f"No Triton server found: install nvidia-pytriton or set {HOME_VARIABLE}.")
    check_python()
    package = Path(spec.origin).parent
    home = package / "tritonserver"
    # The wheel has one stub for each Python, and the backend looks for it beside itself.
    stubs = home / "python_backend_stubs" / sysconfig.get_python_version()
    try:
        backend = shutil.copytree(home / "backends" / "python", scratch / "backends" / "python")
        stub = Path(shutil.copy(stubs / "triton_python_backend_stub", backend))
    except OSError as error:
        raise SetupError(
            f"Cannot write to {scratch.parent}, which may be full: choose another TMPDIR."
        ) from error
    stub.chmod(0o755)
    libraries = package.parent / "nvidia_pytriton.libs", Path(sysconfig.get_config_var("LIBDIR"))
    environment = _prepend(environment, "LD_LIBRARY_PATH", *libraries)
    check_stub(stub, environment)
    binary = home / "bin" / "tritonserver"
    return Triton(
        [str(binary), f"--backend-directory={backend.parent}", f"--cache-directory={home}/caches"],
        environment,
    )


def _prepend(environment: dict[str, str], name: str, *folders: Path) -> dict[str, str]:
    paths = [*map(str, folders), environment.get(name, "")]
    return {**environment, name: os.pathsep.join(filter(None, paths))}

"""What Triton tells a model instance about itself."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

import triton_python_backend_utils as pb_utils

_DEFAULT_POOL = 32
_KEPT_FOR_RESPONSES = 4


class Instance:
    def __init__(self, args: Mapping[str, str]) -> None:
        self.model = args["model_name"]
        self.name = args["model_instance_name"]
        self.config = json.loads(args["model_config"])
        self.folder = Path(args["model_repository"]).absolute()
        self.version_folder = self.folder / args["model_version"]
        on_gpu = args["model_instance_kind"] == "GPU"
        self.gpu = int(args["model_instance_device_id"]) if on_gpu else None

    def setting(self, name: str) -> str:
        """One of the `parameters` in the model's config; empty if it is not there."""
        return str(self.config.get("parameters", {}).get(name, {}).get("string_value", ""))

    def warn(self, message: str) -> None:
        pb_utils.Logger.log_warn(f"{self.name}: {message}")


def call_places() -> int:
    """How many BLS calls an instance can have in flight and still send responses.

    Each call holds a thread of the backend's pool, whose size shows only on the server's
    command line.
    """
    try:
        command = Path(f"/proc/{os.getppid()}/cmdline").read_bytes()
    except OSError:
        command = b""
    sizes = re.findall(rb"python,thread-pool-size=(\d+)", command)
    return max(1, (int(sizes[-1]) if sizes else _DEFAULT_POOL) - _KEPT_FOR_RESPONSES)

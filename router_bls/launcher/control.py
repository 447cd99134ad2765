"""Triton's statistics and model control, on a server that we started."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import tritonclient.grpc as grpc
from google.protobuf.json_format import MessageToJson
from tritonclient.utils import InferenceServerException

from router_bls.errors import SetupError
from router_bls.launcher.usage import Usage
from router_bls.repository import Repository

_ASK_SECONDS, _LOAD_SECONDS = 10, 600


class Control:
    def __init__(self, url: str) -> None:
        self.url = url
        self.triton = grpc.InferenceServerClient(url)

    def close(self) -> None:
        self.triton.close()

    def usage(self) -> dict[str, Usage]:
        """Of each loaded model, over all its versions, since it was loaded."""
        totals: dict[str, Usage] = defaultdict(Usage)
        with _explained("read the server's statistics"):
            for each in self.triton.get_inference_statistics(
                client_timeout=_ASK_SECONDS
            ).model_stats:
                totals[each.name] += Usage.of(each)
        return dict(totals)

    def config(self, model: str) -> Any:
        with _explained(f"read the config of {model!r}"):
            return self.triton.get_model_config(model, client_timeout=_ASK_SECONDS).config

    def workers(self, repository: Repository) -> dict[str, Any]:
        """The configs of the loaded models that compute, and that hold no sessions."""
        configs = {model: self.config(model) for model in self.usage()}
        return {
            model: config
            for model, config in configs.items()
            if config.WhichOneof("scheduling_choice") in (None, "dynamic_batching")
            and "calls" not in config.parameters
            and model not in repository.routers()
        }

    def load(self, model: str, config: Any = None) -> None:
        """With the config on disk, or this one. The old instances serve until the new are ready."""
        override = config and MessageToJson(config, preserving_proto_field_name=True)
        with _explained(f"load {model!r}"):
            self.triton.load_model(model, config=override, client_timeout=_LOAD_SECONDS)


def count_instances(config: Any) -> int:
    """On each device of the first group."""
    return max(1, config.instance_group[0].count) if config.instance_group else 1


def with_instances(config: Any, count: int) -> Any:
    changed = deepcopy(config)
    (
        changed.instance_group[0] if changed.instance_group else changed.instance_group.add()
    ).count = count
    return changed


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except InferenceServerException as error:
        cause = error.message().partition("\n")[0].rstrip(".")
        raise SetupError(f"Cannot {action}: {cause}.") from error

"""What the launcher asks of a server that it has started."""

import http.client
import re
import time
from contextlib import closing, suppress
from typing import Any

from router_bls.launcher.settings import Settings
from router_bls.launcher.usage import Usage
from router_bls.protocol.access import host_and_port
from router_bls.protocol.errors import Unavailable
from router_bls.triton.admin import Admin
from router_bls.triton.own_server import grpc_admin
from router_bls.triton.repository import Config

RESCALED = "router_bls_rescaled"
"""A parameter that is put in the config of a model whose count we change: the Unix time."""

_METRICS_SECONDS = 10
_QUEUED = re.compile(r'^nv_inference_pending_request_count\{.*model="([^"]*)".*\} [1-9]', re.M)


class Control(Admin):
    def __init__(self, settings: Settings) -> None:
        address = host_and_port(settings.http_host, settings.ports.http)
        super().__init__(address, settings.access_rules(), grpc_admin(settings.port_flags()))
        self.settings = settings

    def usage(self) -> dict[str, Usage]:
        """Of each loaded model, over all its versions, since it was loaded."""
        totals: dict[str, Usage] = {}
        for each in self.statistics():
            totals[each["name"]] = totals.get(each["name"], Usage()) + Usage.of(each)
        return totals

    def with_queues(self) -> set[str]:
        """The models for which a request is waiting. Only the metrics tell."""
        address = self.settings.address(self.settings.ports.metrics)
        try:
            with closing(http.client.HTTPConnection(address, timeout=_METRICS_SECONDS)) as port:
                port.request("GET", "/metrics")
                return set(_QUEUED.findall(port.getresponse().read().decode()))
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(f"the server's metrics port does not answer: {error}") from None

    def loaded(self) -> dict[str, Any]:
        """Each model's `ModelConfig`, less those on demand, which may be gone in a moment."""
        models = self.versions().keys() - self.settings.left_out()
        return {model: Config.from_json(self.config(model)).proto for model in sorted(models)}

    def computing(self) -> dict[str, Any]:
        """Those of `loaded` that compute, and that hold no sessions."""
        routers = self.settings.repository.routers()
        return {
            model: config
            for model, config in self.loaded().items()
            if config.WhichOneof("scheduling_choice") in (None, "dynamic_batching")
            and "calls" not in config.parameters
            and not (model in routers or Config.of(config).is_router)
        }

    def reload(self, model: str, mark: str | None, count: int = 0, config: Any = None) -> None:
        """By default with the config that it has now, and its count of instances.

        The parameter `mark` is set to the time, so that Triton replaces every instance. With none,
        it only adds or removes some, which hangs for as long as the model's queue is never empty.
        """
        config = config or self.config(model)
        if count:
            config["instance_group"][0]["count"] = count
        marks = {mark: {"string_value": f"{time.time():.3f}"}} if mark else {}
        self.load(model, {**config, "parameters": config.get("parameters", {}) | marks})

    def turn_unready(self) -> None:
        """And go on serving. Triton has no switch for that, but a failed load does it."""
        with suppress(Unavailable):
            self.load("router_bls_stopping", {"backend": "none"}, **{"file:1/nothing": b"\0"})

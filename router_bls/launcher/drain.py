"""Answer the requests that were accepted. After Triton's own SIGTERM, a BLS call would fail."""

import time
from collections.abc import Mapping
from contextlib import suppress

from router_bls.launcher.control import Control
from router_bls.launcher.settings import Settings
from router_bls.protocol.errors import SetupError
from router_bls.routes.file.router import live_routes
from router_bls.triton.repository import Config, leading_to


def drain(settings: Settings, notice: float, seconds: float) -> bool:
    """Unload callers before the models that they call. Returns whether that ended in time.

    For `notice` seconds first, the server says that it is not ready and still takes requests.
    """
    control = Control(settings)
    control.turn_unready()
    time.sleep(notice)
    end = time.monotonic() + seconds
    configs = settings.repository.configs()
    calls = _calls(settings, configs)
    routers = settings.repository.routers()
    callers = {name for router in routers for name in leading_to(router, configs)}
    callers &= control.versions("READY").keys()
    # An ensemble's requests keep its members loaded, so waiting for those is enough.
    ensembles = {name for name, config in configs.items() if config.proto.ensemble_scheduling.step}
    while callers:
        outermost = callers.difference(*(calls.get(model, ()) for model in callers)) or callers
        for model in outermost:
            control.unload(model)
        while (outermost - ensembles) & control.versions("READY", "UNLOADING").keys():
            if time.monotonic() > end:
                return False
            time.sleep(0.05)
        callers = callers - outermost
    return True


def _calls(settings: Settings, configs: Mapping[str, Config]) -> dict[str, set[str]]:
    calls = {model: set(config.calls) for model, config in configs.items()}
    for router in settings.repository.routers():
        with suppress(SetupError):
            table = live_routes(settings.repository, router, settings.routes).table
            calls[router] = {target.model for _, target in table.targets}
    return calls

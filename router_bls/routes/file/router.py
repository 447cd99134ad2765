"""Where routes meet a repository: a router's file, checked against the models round it."""

from collections.abc import Mapping
from pathlib import Path

from router_bls.routes.file.live import LiveRoutes
from router_bls.routes.file.load import TargetCheck, load
from router_bls.routes.kinds.model import Model
from router_bls.triton.repository import Config, Repository, leading_to


def live_routes(repository: Repository, router: str, override: Path | None = None) -> LiveRoutes:
    path = repository.routes_file(router, override)
    return LiveRoutes(path, lambda data: load(data, no_loop(router, repository.configs())))


def no_loop(router: str, configs: Mapping[str, Config]) -> TargetCheck:
    callers = leading_to(router, configs)

    def check(target: Model) -> str | None:
        if target.model in callers:
            return f"model {target.model!r} leads back into the router {router!r}"
        return None

    return check

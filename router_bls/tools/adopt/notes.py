"""What callers and operators will notice of an adoption."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from router_bls.protocol.errors import listed
from router_bls.tools.adopt.callers import routes_to
from router_bls.tools.adopt.model import View
from router_bls.tools.adopt.router import may_merge
from router_bls.triton.repository import ROUTES_VARIABLE

_FILL_IN = ("onnxruntime", "tensorrt", "tensorflow", "openvino")
_LARGEST_SOURCE = 1 << 20


def warnings_of(moved: str, views: Sequence[View], *, asked_server: bool) -> list[str]:
    """Those for this model, then those that hold for any."""
    own = (warning for view in views for warning in _of_config(view, asked_server=asked_server))
    return [
        *dict.fromkeys(own),
        *_of_paths(moved, views),
        *_of_routers(views),
        *_of_any(moved, views),
    ]


def _of_config(view: View, *, asked_server: bool) -> Iterator[str]:
    for name, config in view.members.items():
        batching = config.proto.dynamic_batching
        if batching.priority_levels:
            yield (
                f"{name!r} has priority levels, and a router cannot pass on a request's priority: "
                f"every request will have level {batching.default_priority_level}."
            )
        if batching.preserve_ordering:
            yield f"{name!r} has preserve_ordering, and the router answers in any order."
        if batching.default_queue_policy.max_queue_size:
            yield f"Requests that wait in the router do not count in the queue limit of {name!r}."
    if view.target.idle_microseconds:
        yield "After a request of a sequence has failed, its caller must start a new sequence."
    proto = view.target.config.proto
    if not asked_server and (proto.backend or proto.platform or _FILL_IN[0]).startswith(_FILL_IN):
        yield (
            "The router has the tensors and the batch size that the config lists. If Triton fills "
            "in more from the model's file, undo this and adopt with --url."
        )


def _of_paths(moved: str, views: Sequence[View]) -> Iterator[str]:
    """Paths as the server sees them, in a container perhaps, which may lead into the old folder."""
    name, repository = views[0].target.name, views[0].target.repository
    folder = repository.folder / name
    entries = "|".join(re.escape(entry.name) for entry in folder.iterdir())
    into = re.compile(rf"""[^\s"']*/{re.escape(name)}/(?:{entries})(?![\w.-])""")
    edited = tuple(f"{base / name}/" for base in (repository.folder, repository.folder.resolve()))
    configs = [folder / view.file for view in views]
    for file in [*configs, *sorted(folder.glob("*/*.py")), *sorted(folder.glob("*/*.json"))]:
        if file.is_file() and file.stat().st_size < _LARGEST_SOURCE:
            text = file.read_text("utf-8", errors="replace")
            paths = into.findall(text) if f"/{name}/" in text else []
            if paths := [p for p in paths if not (file in configs and p.startswith(edited))]:
                yield (
                    f"{Path(moved, file.relative_to(folder))} names {listed(map(repr, paths))}. If "
                    f"that is in the model's folder, change it to {moved!r} before you load it."
                )


def _of_routers(views: Sequence[View]) -> Iterator[str]:
    name, repository = views[0].target.name, views[0].target.repository
    for router in sorted({router for router, route in routes_to(name, repository) if route.merge}):
        yield (
            f"The router {router!r} merges its calls to {name!r}, which hides each request's key "
            f"from a split here: take `merge` out of {repository.routes_file(router).name} for it."
        )


def _of_any(moved: str, views: Sequence[View]) -> Iterator[str]:
    if os.environ.get(ROUTES_VARIABLE):
        yield f"{ROUTES_VARIABLE} is set: a server that has it too looks for the routes file there."
    if may_merge(views):
        yield (
            f"Concurrent requests share calls, so {moved!r} will not see a request's id, its "
            "`routing_key` or a split's `key`. If it needs them, take `merge` out of the routes."
        )
        if views[0].target.is_python:
            yield (
                f"{moved!r} will get several callers' rows as one request. If a row's answer "
                "depends on the other rows of its request, take `merge` out of the routes."
            )
    yield (
        "A call from a router (BLS) cannot carry everything. A cancel does not stop a call that "
        "has been sent (unless it streams), response parameters are lost, and a float parameter "
        "arrives as text. "
        "Tensors in GPU or shared memory are copied through the host's. Errors get a prefix, "
        "and before Triton 25.04 the model's own status codes become INTERNAL."
    )

"""The files of a router that looks, to callers, like the model behind it."""

from collections.abc import Sequence
from dataclasses import replace

from router_bls.routes.adopted import direct_settings
from router_bls.tools.adopt.model import View
from router_bls.tools.scaffold.files import Files, model_code
from router_bls.tools.scaffold.router import sequence_batching
from router_bls.tools.scaffold.signature import parameters
from router_bls.triton.repository import ADOPTED, CONFIG, ROUTES_FROM, ROUTES_SUFFIX

_REMARKS = {
    "merge": "Concurrent requests share a call, so the model sees no request id.",
    "timeout_ms": "A day. Lower both of these before you put a fallback behind this route.",
    "max_in_flight": "Calls queue in the model, as direct ones did.",
    "finite": "A NaN in an output is passed on.",
}


def router_files(moved: str, views: Sequence[View]) -> Files:
    """By their paths in the router's folder."""
    versions = sorted({version for view in views for version in view.versions})
    files = {f"{version}/model.py": model_code("Router") for version in versions}
    labels: dict[bytes, str] = {}
    for view in views:
        config = _config(moved, view, versions, labels).encode()
        if config != files.get(CONFIG):
            files[view.file] = config
    return files | {file: data for data, file in labels.items()}


def may_merge(views: Sequence[View]) -> bool:
    """There is one routes file for all profiles."""
    return all(view.target.may_merge for view in views)


def routes_text(name: str, moved: str, views: Sequence[View]) -> str:
    """One route, which is no stricter than a direct call."""
    version = views[0].versions[-1]
    settings = direct_settings(moved, version) | ({"merge": "true"} if may_merge(views) else {})
    lines = [
        f"# Who answers calls to {name}, unless they pin a version before {version}.",
        "# A saved change takes effect within two seconds.",
        "version: 1",
        "default: live",
        "routes:",
        f"  live: v{version}",
        f"  v{version}:",
        *(
            f"    {key}: {value}" + (f"  # {_REMARKS[key]}" if key in _REMARKS else "")
            for key, value in settings.items()
        ),
    ]
    return "\n".join(lines) + "\n"


def _config(moved: str, view: View, versions: list[int], labels: dict[bytes, str]) -> str:
    """A `reshape` stays with the model, since callers and the router both see the `dims`."""
    target, signature = view.target, view.target.signature
    outputs = []
    for output in signature.outputs:
        data, unused = view.labels(output.name), f"labels-{len(labels) + 1}.txt"
        outputs.append(replace(output, labels=labels.setdefault(data, unused) if data else ""))
    policy = "all { }" if view.versions == versions else f"specific {{ versions: {view.versions} }}"
    settings = {
        ADOPTED: moved,
        ROUTES_FROM: str(view.versions[-1]),
        "rows": "" if signature.batching else "none",
    }
    return (
        f"# A router in the place of {moved}. ../{target.name}{ROUTES_SUFFIX} says who answers.\n"
        f'backend: "python"\nmax_batch_size: {target.config.max_batch_size}\n'
        f"{replace(signature, outputs=outputs).pbtxt()}version_policy {{ {policy} }}\n"
        f"instance_group [ {{ kind: KIND_CPU count: 1 }} ]\n{_scheduling(view)}"
    ) + parameters(settings)


def _scheduling(view: View) -> str:
    # By this, a router in front of this one knows to pass a request's `timeout` on.
    obeys_timeout = any(config.obeys_timeout for config in view.members.values())
    policy = "default_queue_policy { allow_timeout_override: true } " if obeys_timeout else ""
    lines = f"dynamic_batching {{ {policy}}}\n" if view.target.signature.batching else ""
    if idle := view.target.idle_microseconds:
        lines = sequence_batching(idle)
    return lines + ("model_transaction_policy { decoupled: true }\n" if view.target.streams else "")

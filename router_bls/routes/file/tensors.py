"""Routes against the configs: what cannot work is a mistake, and what may not is a warning."""

from collections.abc import Iterator

from router_bls.protocol.errors import listed, quoted, unknown
from router_bls.protocol.packing import ANSWERS
from router_bls.routes.file.arms import Finding, check_arms
from router_bls.routes.file.configs import SYNC, Configs, models_in, written
from router_bls.routes.file.prefixes import unserved
from router_bls.routes.kinds.cascade import Cascade
from router_bls.routes.kinds.model import Model
from router_bls.routes.kinds.switch import Switch
from router_bls.routes.table import Table
from router_bls.triton.signature import Tensor


def check_tensors(table: Table, configs: Configs) -> Iterator[Finding]:
    for route in written(table):
        if isinstance(route, Model):
            yield from _check_inputs(route, configs)
            yield from _check_settings(route, configs)
        elif isinstance(route, Cascade):
            yield from _check_confidence(route, configs)
        elif isinstance(route, Switch) and configs.received:
            yield from _check_switch(route, configs)
        yield from check_arms(route, configs)
    yield from _check_sessions(table, configs)
    if configs.declared and not configs.is_packed_only:
        yield from _check_declared(table, configs)


def _check_inputs(target: Model, configs: Configs) -> Iterator[Finding]:
    for name, taken in configs.inputs(target).items() if configs.received else ():
        given = configs.received.get(name)
        if given is None and not taken.optional:
            yield Finding(
                target,
                f"model {target.model!r} needs the input {name!r}, which the router never gets: "
                f"{SYNC}",
            )
        elif given and not taken.fits(given):
            cure = SYNC if taken.is_like(given) else "route to an ensemble that converts it"
            yield Finding(
                target,
                f"model {target.model!r} takes {name!r} as {taken}, and the router gets {given}: "
                f"{cure}",
            )


def _check_settings(target: Model, configs: Configs) -> Iterator[Finding]:
    if not (config := configs.config(target)):
        return
    if config.proto.model_transaction_policy.decoupled:
        yield Finding(
            target,
            f"model {target.model!r} is decoupled, and a router takes one answer a call: "
            "call it directly",
        )
    if target.max_rows and 0 < config.max_batch_size < target.max_rows:
        yield Finding(
            target,
            f"model {target.model!r} takes at most {config.max_batch_size} rows in a call: "
            "lower this, or leave it out",
            "max_rows",
        )
    offered = configs.offered(target)
    for setting in target.model_fields_set & {"outputs", "optional_outputs", "finite"}:
        for name in getattr(target, setting) if offered else ():
            if name not in offered:
                cause = f"for model {target.model!r}, {unknown('output', name, offered)}"
                yield Finding(target, cause, setting)
            elif name not in (target.outputs or offered):
                yield Finding(target, f"{name!r} is never asked for: add it to `outputs`", setting)


def _check_confidence(cascade: Cascade, configs: Configs) -> Iterator[Finding]:
    name = cascade.confidence
    for target in models_in(route for step in cascade.steps[:-1] for route in step.walk()):
        outputs = configs.outputs(target)
        if outputs and name not in outputs:
            yield Finding(
                cascade,
                f"model {target.model!r} gives no {quoted(name)} to judge its rows by: set "
                f"`confidence` to one of its outputs ({listed(outputs)}), or make it the last step",
            )
        elif outputs and outputs[name].data_type == "TYPE_STRING":
            yield Finding(
                cascade,
                f"model {target.model!r} gives {name!r} as text: "
                "set `confidence` to an output that holds numbers",
            )


def _check_switch(switch: Switch, configs: Configs) -> Iterator[Finding]:
    if switch.subject.parameter:
        return
    received, name = configs.received, switch.subject.tensor
    for each in [name] if name else switch.cases:
        if each not in received:
            is_taken = any(each in configs.inputs(model) for model in models_in(switch.walk()))
            cure = SYNC if is_taken else "add it to the router's config.pbtxt"
            yield Finding(
                switch,
                f"the router never gets {quoted(each)}: name one of its inputs "
                f"({listed(received)}), or {cure}",
                "switch" if name else "cases",
            )
    if name and name in received:
        yield from _check_subject(switch, received[name], configs)


def _check_subject(switch: Switch, tensor: Tensor, configs: Configs) -> Iterator[Finding]:
    a_row = tensor.shape if configs.is_single_row else tensor.shape[1:]
    if not set(a_row) <= {1, -1}:
        yield Finding(
            switch,
            f"{tensor.name!r} is {tensor}: switch on an input that holds one value a row",
            "switch",
        )
    if switch.up_to and tensor.data_type == "TYPE_BOOL":
        yield Finding(
            switch, f"{tensor.name!r} is {tensor}: use `cases`, with true and false", "up_to"
        )
    for case in switch.cases:
        if not _may_hold(tensor, case):
            yield Finding(
                switch,
                f"{tensor.name!r} is {tensor}, so it is never {quoted(case)}: "
                "write a value of that type",
                "cases",
            )


def _may_hold(tensor: Tensor, case: str) -> bool:
    if tensor.data_type == "TYPE_STRING":
        return True
    if tensor.data_type == "TYPE_BOOL":
        return case.lower() in ("true", "false")
    try:
        return float(case).is_integer() or "INT" not in tensor.data_type
    except ValueError:
        return False


def _check_sessions(table: Table, configs: Configs) -> Iterator[Finding]:
    if not (configs.router and configs.declared):
        return
    routes, ours = list(written(table)), configs.router.idle_microseconds
    stateful = [target for target in models_in(routes) if configs.idle_microseconds(target)]
    for route in routes:
        if isinstance(route, Cascade) and ours:
            yield Finding(
                route,
                "the router keeps sessions, and a cascade would split their chunks: "
                "use a `fallback`, or a `switch` on a parameter",
            )
        if not isinstance(route, Model) or (theirs := configs.idle_microseconds(route)) is None:
            continue
        if theirs and not ours:
            yield Finding(
                route,
                f"model {route.model!r} keeps sessions, and the router has no sequence batcher: "
                "give it a router of its own, with `router-bls new`",
            )
        elif ours and stateful and not theirs:
            yield Finding(
                route,
                f"model {stateful[0].model!r} keeps sessions and {route.model!r} does not: "
                "give them separate routers",
            )
        elif theirs > ours:
            yield Finding(
                route,
                f"the router drops an idle session sooner than model {route.model!r} does: {SYNC}",
                is_warning=True,
            )


def _check_declared(table: Table, configs: Configs) -> Iterator[Finding]:
    """Whether the answers can reach the caller."""
    lost = set()
    for name in table.entries if ANSWERS not in configs.declared else ():
        for target in models_in(table.routes[name].walk(shadows=False)):
            if (outputs := configs.outputs(target)) and not configs.declared.keys() & outputs:
                lost.add(name)
                yield Finding(
                    target,
                    f"the router declares none of the outputs of model {target.model!r} "
                    f"({listed(outputs)}): {SYNC}",
                )
    if configs.router and configs.router.adopted:  # which never gives answers apart
        return
    if names := [name for name in unserved(table, configs) if name not in lost]:
        yield Finding(
            table.routes[names[0]],
            f"where several answers are given apart, the router may have no outputs for those of "
            f"{listed(map(repr, names))}: {SYNC}",
            is_warning=True,
        )

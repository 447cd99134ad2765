"""Play a release's cases against an install, and note all that a program could depend on."""

import json
import re
import sys
from contextlib import suppress

import numpy as np
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

ROW = {"X": np.array([[20]], np.int32)}
KEYS = [*range(40), *(f"user-{n}" for n in range(20)), "7", "Zoë", "租户", 'a "b" c']


def play(script, install, server=None):
    """Each case's outcomes, one for each of its steps."""
    return {name: play_case(script, name, install, server) for name in script["cases"]}


def play_case(script, name, install, server=None):
    outcomes = []
    for step in script["cases"][name]:
        options = dict(step)
        varying = options.pop("varying", [])
        if "shell" in options:
            outcome = _shell(install, server, **options)
        elif "arms" in options:
            outcome = _arms(server, **options)
        else:
            outcome = _infer(install, server, **options)
        if varying == "all":
            outcomes.append({**_blurred(outcome), "status": outcome["status"]})
        else:
            outcomes.append(_steadied(outcome, {*script["varying"], *varying}))
    return outcomes


def report(server, router, route, key):
    reply = server.infer(router, ROW, {"models": route, "routing_key": key})
    return json.loads(reply.as_numpy("REPORT").item())


def inspect(server, names):
    reply = server.infer("inspector", {"QUESTION": np.array([json.dumps(names)], object)})
    return json.loads(reply.as_numpy("ANSWER").item())


def _shell(install, server, shell):
    done = install.shell(shell, server)
    print(done.stderr, end="", file=sys.stderr)  # shown if the test fails
    lines = done.stdout.replace(f"{install.folder}/", "").splitlines()
    return {"status": done.returncode, "printed": [_decoded(line) for line in lines]}


def _arms(server, arms, router):
    """The arms that each key meets."""
    met = {repr(key): report(server, router, arms, key).get("arms", {}) for key in KEYS}
    return {key: ", ".join(map(": ".join, sorted(each.items()))) for key, each in met.items()}


def _infer(install, server, infer, inputs, keep=None, only_shapes=False, **options):
    def element(text):
        return (install.folder / text[1:]).read_bytes() if text.startswith("@") else text.encode()

    try:
        declared = server.grpc.get_model_metadata(infer)
        types = {each.name: triton_to_np_dtype(each.datatype) for each in declared.inputs}
        tensors = {name: np.array(values, types[name]) for name, values in inputs.items()}
        for name, tensor in tensors.items():
            if tensor.dtype == object:
                tensors[name] = np.frompyfunc(element, 1, 1)(tensor)
        reply = server.infer(infer, tensors, **options)
    except InferenceServerException as error:
        print(error, file=sys.stderr)
        return _refusal(error)
    # ANSWERS is for `unpack` alone. An output that was skipped is None.
    names = keep or [each.name for each in declared.outputs if each.name != "ANSWERS"]
    arrays = {name: reply.as_numpy(name) for name in names}
    if only_shapes:
        return {name: list(array.shape) for name, array in arrays.items()}
    return {
        name: None if array is None else _decoded(array.tolist()) for name, array in arrays.items()
    }


def _refusal(error):
    refusal = {"status": error.status()}
    if tag := re.search(r"\[(\w+)\] ", error.message()):
        refusal["tag"] = tag[1]
        if tag.start() == 0:  # an ensemble puts words of its own in front
            refusal["starts_with_tag"] = True
    return refusal


def _decoded(value):
    if isinstance(value, list):
        return [_decoded(each) for each in value]
    text = value.decode() if isinstance(value, bytes) else value
    with suppress(TypeError, ValueError):
        return json.loads(text)
    return text


def _steadied(value, varying):
    """Less what differs from run to run: the fields that vary, and the order of calls."""
    if isinstance(value, list):
        return [_steadied(each, varying) for each in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("calls"), list):
        order = "page", "route", "model", "version", "rows", "status"
        calls = sorted(value["calls"], key=lambda call: [str(call.get(key)) for key in order])
        value = {**value, "calls": calls}
    return {
        key: _blurred(each) if key in varying else _steadied(each, varying)
        for key, each in value.items()
    }


def _blurred(value):
    """Its shape and types alone."""
    if isinstance(value, dict):
        return {key: _blurred(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_blurred(each) for each in value]
    return {str: "<text>", int: "<number>", float: "<number>"}.get(type(value), value)

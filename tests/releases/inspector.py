"""A model that describes Python names, since `router_bls.models` imports only inside Triton.

Its question is `{module: {name: [member, ...]}}`. What cannot be found is left out of the answer.
"""

import inspect
import json
from contextlib import suppress
from importlib import import_module

import numpy as np
import triton_python_backend_utils as pb_utils


def signature(function):
    """Annotations are left out, since no call depends on them."""
    parameters = inspect.signature(function).parameters.values()
    named = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    return {
        "is_async": inspect.iscoroutinefunction(function),
        "by_position": {
            str(at): each.name for at, each in enumerate(named) if each.kind != each.KEYWORD_ONLY
        },
        "by_keyword": {each.name: True for each in named if each.kind != each.POSITIONAL_ONLY},
        "defaults": {
            each.name: repr(each.default) for each in named if each.default is not each.empty
        },
        "required": {each.name: True for each in named if each.default is each.empty},
    }


def describe(thing, members=()):
    if inspect.isfunction(thing):
        return signature(thing)
    if isinstance(thing, int):
        return {"value": thing}
    return {name: describe(getattr(thing, name)) for name in members if hasattr(thing, name)}


def answer(question):
    found = {}
    for path, names in question.items():
        with suppress(ImportError):
            module = import_module(path)
            found[path] = {
                name: describe(getattr(module, name), members)
                for name, members in names.items()
                if hasattr(module, name)
            }
            if hasattr(module, "__all__"):
                found[path]["__all__"] = dict.fromkeys(module.__all__, True)
    return found


class TritonPythonModel:
    def execute(self, requests):
        return [self.respond(request) for request in requests]

    def respond(self, request):
        text = json.dumps(answer(json.loads(request.inputs()[0].as_numpy().item())))
        return pb_utils.InferenceResponse([pb_utils.Tensor("ANSWER", np.array([text], object))])

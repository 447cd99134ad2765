"""From a sample file to a router's inputs."""

from collections.abc import Mapping
from pathlib import Path

from router_bls.client import Client
from router_bls.protocol.context import PROBE_PARAMETER
from router_bls.protocol.errors import SetupError, listed, unknown
from router_bls.protocol.tensors import Tensors
from router_bls.tools.samples import read_samples
from router_bls.triton.repository import Config


class Inputs:
    """A sample holds the router's own inputs, or those of a pipeline that it is a step of.

    A pipeline's last output is its owner's format, and cannot be compared row by row. So only its
    steps before the router are run, once a sample.
    """

    def __init__(
        self, client: Client, router: str, model: str | None, configs: Mapping[str, Config]
    ) -> None:
        self._client, self._router, self._configs = client, router, configs
        pipelines = sorted(
            name
            for name, config in configs.items()
            if any(step.model_name == router for step in config.proto.ensemble_scheduling.step)
        )
        if model and model not in (router, *pipelines):
            valid = [router, *pipelines]
            raise SetupError(
                f"--model must be the router, or an ensemble with it as a step: "
                f"{unknown('model', model, valid)}."
            )
        self._entries = [model] if model else [*(pipelines if len(pipelines) == 1 else ()), router]

    def read(self, file: Path) -> tuple[Tensors, Tensors]:
        """What the file holds, and what the router gets of it."""
        is_arrays = file.suffix.lower() in (".npz", ".npy")
        faults = []
        for model in self._entries[::-1] if is_arrays else self._entries:
            try:
                given = self._for(model, file)
            except SetupError as error:
                faults.append(error)
            else:
                return given, given if model == self._router else self._prepared(model, given)
        raise faults[0]

    def _for(self, model: str, file: Path) -> Tensors:
        config = self._configs[model]
        [given] = read_samples([file], model, config)
        needed = {each.name for each in config.proto.input if not each.optional}
        if not (given and needed <= given.keys() <= config.inputs):
            raise SetupError(
                f"it holds {listed(sorted(given))}, and {model!r} takes "
                f"{listed(sorted(config.inputs))}"
            )
        return given

    def _prepared(self, pipeline: str, given: Tensors) -> Tensors:
        steps = self._configs[pipeline].proto.ensemble_scheduling.step
        makers = {tensor: step for step in steps for tensor in step.output_map.values()}
        known = dict(given)

        def inputs_of(wiring: Mapping[str, str]) -> Tensors:
            for tensor in wiring.values():
                if tensor not in known and (step := makers.get(tensor)):
                    reply = self._client.infer(
                        step.model_name,
                        inputs_of(step.input_map),
                        parameters={PROBE_PARAMETER: True},
                    )
                    made = step.output_map.keys() & reply.outputs.keys()
                    known.update({step.output_map[name]: reply[name] for name in made})
            return {name: known[tensor] for name, tensor in wiring.items() if tensor in known}

        return inputs_of(next(s.input_map for s in steps if s.model_name == self._router))

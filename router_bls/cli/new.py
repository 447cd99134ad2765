"""`router-bls new`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from router_bls.cli.common import (
    JsonOption,
    TlsOption,
    TokenOption,
    UrlOption,
    print_json,
)
from router_bls.cli.remote import Remote
from router_bls.client.connection import Address
from router_bls.protocol.errors import SetupError, listed, quoted
from router_bls.protocol.packing import ANSWERS
from router_bls.protocol.parameters import split_names
from router_bls.protocol.report import REPORT
from router_bls.routes.outputs import prefixed
from router_bls.tools.scaffold import files
from router_bls.tools.scaffold.pipeline import draft_fusion, draft_pipeline
from router_bls.tools.scaffold.router import draft_router
from router_bls.tools.scaffold.targets import Target
from router_bls.triton.repository import Repository


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The router's model name.")],
    model_repository: Annotated[Path, typer.Option(metavar="DIR", help="Where the models are.")],
    models: Annotated[
        str,
        typer.Option(
            metavar="A,B", help="Each is MODEL or MODEL:VERSION. The first is the default."
        ),
    ],
    fill: Annotated[
        str, typer.Option(metavar="NUMBER", help="Fill unchosen models' outputs, not skip them.")
    ] = "",
    preprocess: Annotated[str, typer.Option(metavar="MODEL", help="Runs before the router.")] = "",
    postprocess: Annotated[str, typer.Option(metavar="MODEL", help="Runs after the router.")] = "",
    fuse: Annotated[
        str, typer.Option(metavar="OUTPUT", help="Postprocess by fusing these class scores.")
    ] = "",
    logits: Annotated[bool, typer.Option("--logits", help="Take their softmax first.")] = False,
    url: UrlOption = None,
    token: TokenOption = None,
    tls: TlsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put a router in front of models that you already have. Nothing is overwritten.

    With a stage before or after it, the ensemble NAME_pipeline is written too.
    """
    chosen = list(dict.fromkeys(map(_model_and_version, split_names(models))))
    _check_options(
        name, [model for model, _ in chosen], fuse=fuse, postprocess=postprocess, logits=logits
    )
    repository = Repository(model_repository).require()
    remote = Remote(Address.typed(url, token, tls)) if url else None
    configs = {**repository.configs(), **(remote.configs if remote else {})}
    targets = [
        Target(model, repository, configs, version, remote.versions(model) if remote else ())
        for model, version in chosen
    ]
    streams = any(target.streams for target in targets)
    before, after = (
        Target(stage, repository, configs).signature if stage else None
        for stage in (preprocess, postprocess)
    )
    needs = {tensor.name for tensor in after.inputs} if after else set()
    own = [set(target.config.outputs) - {REPORT, ANSWERS} for target in targets]
    separate = {prefixed(t.route, output) for t in targets for output in t.config.outputs}
    if needs & separate:  # an ensemble step waits for all of its inputs
        fill = fill or "0"
    router = draft_router(name, targets, fill, packed=bool(fuse) or ANSWERS in needs, scores=fuse)
    written = dict(router.files)
    if fuse:
        fusion = draft_fusion(f"{name}_fuse", router.signature, fuse, logits=logits)
        after = fusion.signature
        written.update(fusion.files)
    if before or after:
        middle = router.signature
        if streams:  # only the first response has a report
            middle = replace(middle, outputs=[o for o in middle.outputs if o.name != REPORT])
        if not after:
            needs = separate if fill else set.intersection(*own)
            middle = replace(
                middle, outputs=[o for o in middle.outputs if o.name in {*needs, REPORT}]
            )
        stages = [stage for stage in (before, middle, after) if stage]
        written.update(draft_pipeline(f"{name}_pipeline", stages, name, streams=streams))
    added = files.add(written, repository.folder)
    entry = f"{name}_pipeline" if before or after else name
    if as_json:
        print_json({"model": entry, "written": list(map(str, added))})
    else:
        # An output under its own name holds one answer, so a pipeline that takes one refuses more.
        takes_one = streams or bool(needs & set.union(*own))
        print(*(f"Wrote {path}" for path in added), sep="\n")
        print(*_advice(entry, targets, takes_one=takes_one), sep="\n")


def _advice(entry: str, targets: Sequence[Target], *, takes_one: bool) -> Iterator[str]:
    if unkept := dict.fromkeys(repr(each.name) for each in targets if each.may_lose_version):
        yield (
            f"The routes pin their versions. Before you add a version to {listed(unkept)}, put "
            "`version_policy { all { } }` in its config.pbtxt, or Triton unloads the pinned one."
        )
    how = " on a gRPC stream" if any(target.streams for target in targets) else ""
    choice = targets[-1].route if takes_one else ",".join(target.route for target in targets)
    yield f'Call model {entry!r}{how}, with a parameter such as "models": "{choice}".'


def _model_and_version(word: str) -> tuple[str, int | None]:
    model, colon, version = map(str.strip, word.partition(":"))
    if colon and not re.fullmatch(r"[0-9]{1,18}", version):
        raise SetupError(f"{quoted(word)} cannot be used: a version is a number, as in `clf:2`.")
    return model, int(version) if colon else None


def _check_options(
    name: str, models: Sequence[str], *, fuse: str, postprocess: str, logits: bool
) -> None:
    if not models:
        raise SetupError("--models must name one or more models, separated by commas.")
    for each in (name, *models):
        if not re.fullmatch(r"[^\W_][\w.-]*", each):
            raise SetupError(
                f"{quoted(each)} cannot be used: a name starts with a letter or a digit, "
                "and holds only those, `_`, `-` and `.`."
            )
    if fuse and postprocess:
        raise SetupError(
            "--fuse writes a postprocessing model, so it cannot go with --postprocess."
        )
    if logits and not fuse:
        raise SetupError("--logits goes with --fuse.")

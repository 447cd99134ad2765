"""Move a model aside, and put a router under its name."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from router_bls.protocol.errors import SetupError, quoted, unknown
from router_bls.routes.file.history import History
from router_bls.routes.file.versions import versions_in
from router_bls.tools.adopt.config_text import ConfigText
from router_bls.tools.adopt.links import mirror, relinked
from router_bls.tools.adopt.model import View, views_of
from router_bls.tools.adopt.moves import Moves, changing
from router_bls.tools.adopt.notes import warnings_of
from router_bls.tools.adopt.record import RECORD, Item, Record, Swap, digests
from router_bls.tools.adopt.router import router_files, routes_text
from router_bls.triton.repository import ROUTES_SUFFIX, Config, Repository


@dataclass(frozen=True)
class Outcome:
    """What to tell the user."""

    moved: str
    """The name that the model has while it is adopted."""
    changes: list[str]
    warnings: list[str]


def adopt(name: str, repository: Repository, loaded: Mapping[str, Config] | None) -> Outcome:
    """`loaded` holds a server's configs, if one was asked."""
    root, moved = repository.folder, f"{name}_model"
    old, new, routes = root / name, root / moved, root / f"{name}{ROUTES_SUFFIX}"
    with changing(root) as moves:
        _require_free(old, new, routes, repository, loaded)
        views = views_of(name, repository, loaded or {})
        warnings = warnings_of(moved, views, asked_server=loaded is not None)
        configs, links = dict(_edited_configs(old, new, views)), dict(relinked(old, new))

        router, routes_draft, stand_in = moves.new_path(), moves.new_path(), moves.new_path()
        for file, data in router_files(moved, views).items():
            Item(data=data).write(router / file)
        Item(data=routes_text(name, moved, views).encode()).write(routes_draft)
        written = digests(router, name) | digests(routes_draft, routes.name)
        # Routes first, so that a server which polls the repository never meets a router without.
        moves.move(routes_draft, routes)
        if link := os.readlink(old) if old.is_symlink() else "":  # noqa: PTH115
            labels = {t.labels for view in views for t in view.target.signature.outputs if t.labels}
            edited = {str(path.relative_to(old)): item for path, item in configs.items()}
            for file, item in (dict(mirror(old, labels)) | edited).items():
                item.write(stand_in / file)
            written |= digests(stand_in, moved)
            swaps = list(_swap(links, old, new, moves))
            moves.remove(old)
            moves.move(stand_in, new)
        else:
            swaps = list(_swap(links | configs, old, new, moves))
            moves.move(old, new)
        record = Record(
            format=1,
            model=moved,
            versions=versions_in(old),
            link=link,
            swaps=swaps,
            written=written,
        )
        Item(data=f"{record.model_dump_json(indent=2)}\n".encode()).write(router / RECORD)
        moves.move(router, old)
        moves.commit()
    changes = [
        f"Made {new}, with links into {link}" if link else f"Moved {old} to {new}",
        *(f"{'Edited' if swap.before else 'Wrote'} {root / swap.path}" for swap in swaps),
        f"Wrote {old}",
        f"Wrote {routes}",
    ]
    return Outcome(moved, changes, warnings)


def require_name(name: str) -> None:
    """One that a routes file can hold, and that is no path."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise SetupError(
            f"{quoted(name)} cannot be used: give the model's name, which may hold letters, "
            "digits, `_`, `-` and `.`."
        )


def _require_free(
    old: Path, new: Path, routes: Path, repository: Repository, loaded: Mapping[str, Config] | None
) -> None:
    name, configs = old.name, repository.configs()
    if not old.is_dir():
        models = (path.name for path in repository.folder.iterdir() if path.is_dir())
        raise SetupError(f"Cannot adopt {unknown('model', name, models)}.")
    if name in configs and configs[name].adopted:
        raise SetupError(f"{name!r} is adopted already: its routes are in {routes}.")
    for router, config in configs.items():
        if config.adopted == name:
            raise SetupError(f"{name!r} is adopted already, with {router!r} in front of it.")
    if routes.exists():
        raise SetupError(f"{name!r} is a router already: its routes are in {routes}.")
    for path in (new, routes, History(routes).path):
        if os.path.lexists(path):
            raise SetupError(f"{path} is in the way: move it, and run this again.")
    if loaded is None:
        return
    if name not in loaded:
        raise SetupError(f"The server has not loaded {name!r}: load it, or leave out --url.")
    if loaded[name].adopted:
        raise SetupError(f"The server still has a router as {name!r}: load {name!r} again first.")
    if new.name in loaded:
        raise SetupError(f"The server has another model called {new.name!r}: unload it first.")


def _edited_configs(old: Path, new: Path, views: Sequence[View]) -> Iterator[tuple[Path, Item]]:
    for view in views:
        path = old / view.file
        before = Item.at(path.resolve()) or Item()
        config = ConfigText(path, before.data)
        config.rename(old, new)
        config.keep_loaded(view.versions, versions_in(old))
        if config.data != before.data:
            yield path, Item(data=config.data, mode=before.mode)


def _swap(items: Mapping[Path, Item], old: Path, new: Path, moves: Moves) -> Iterator[Swap]:
    for path, item in items.items():
        if any(folder.is_symlink() for folder in path.parents if old in folder.parents):
            raise SetupError(
                f"{path} has to change, and lies behind a link that others may share: "
                f"put a copy of {path.parent} in the link's place."
            )
        moves.replace(path, item)
        later = new / path.relative_to(old) if old in path.parents else path
        yield Swap(path=str(later.relative_to(old.parent)), before=Item.at(path), after=item)

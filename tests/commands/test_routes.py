import json

import pytest

from router_bls.routes.file.load import revision_of
from tests.support.servers import run
from tests.support.toys import routes

ONE, TWO, THREE = (routes(r=f"{{model: m, version: {n}}}") + "# a comment\n" for n in (1, 2, 3))


@pytest.fixture
def live(tmp_path):
    (tmp_path / "live.yaml").write_text(ONE)
    return tmp_path / "live.yaml"


def apply(live, text):
    live.with_name("next.yaml").write_text(text)
    return run("routes", "apply", live.with_name("next.yaml"), "--routes", live)


def rollback(live, *options):
    return run("routes", "rollback", "--routes", live, *options)


def test_the_shipped_routes_pass():
    assert json.loads(run("routes", "check", "--json").stdout)["ok"] is True


@pytest.mark.parametrize("model", ["ocr", "ocr_page", "ocr_router"])
def test_check_refuses_a_route_back_into_the_router(live, model):
    live.write_text(routes(r=f"{{fallback: [{{model: {model}}}]}}"))
    done = run("routes", "check", live, "--json")
    cause = f"r/fallback/0: model '{model}' leads back into the router 'ocr_router'"
    assert (done.returncode, json.loads(done.stdout)["mistakes"]) == (
        1,
        [{"line": 3, "cause": cause}],
    )


def test_show_draws_the_tree_and_keeps_text_as_text(live):
    switch = "{switch: {parameter: p}, cases: {'[red]x': _s}}"
    live.write_text(routes(r=switch, _s="{split: {_a: 3, _b: 1}}", _a="{model: a}", _b="_a"))
    assert run("routes", "show", live, PYTHONIOENCODING="ascii").stdout.splitlines()[1:] == [
        "└── r: switch on parameter 'p'",
        "    └── [red]x → _s: split",
        "        ├── 75% → _a: model a, version latest",
        "        └── 25% → _b: _a: model a, version latest",
    ]
    assert list(json.loads(run("routes", "show", live, "--json").stdout)["routes"]) == ["r"]


def test_apply_replaces_the_file_in_one_step_and_keeps_its_mode(live):
    live.chmod(0o640)
    with live.open() as reader:
        assert apply(live, TWO).returncode == 0
        assert reader.read() == ONE
    assert (live.read_text(), live.stat().st_mode & 0o777) == (TWO, 0o640)


def test_apply_changes_nothing_when_the_new_routes_are_wrong(live):
    done = apply(live, routes(r="nowhere"))
    assert (done.returncode, live.read_text()) == (1, ONE)
    assert "next.yaml: line 3: r: unknown route 'nowhere'" in done.stderr


def test_rollback_walks_back_and_any_revision_can_be_restored(live):
    for text in (TWO, THREE, THREE):
        apply(live, text)
    for text in (TWO, ONE):
        rollback(live)
        assert live.read_text() == text
    assert "nothing earlier" in rollback(live).stderr
    rollback(live, "--to", revision_of(THREE.encode()))
    assert live.read_text() == THREE


def test_an_edit_by_hand_is_kept_and_can_be_undone(live):
    apply(live, TWO)
    live.write_text("routes: [")
    rollback(live)
    assert live.read_text() == TWO
    history = json.loads(rollback(live, "--list", "--json").stdout)
    assert [entry["action"] for entry in history] == ["found", "apply", "found", "rollback"]

from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router_bls.protocol.errors import BadInput, Busy, SetupError
from router_bls.protocol.limits import limits
from router_bls.protocol.parameters import Parameters
from router_bls.routes.file.document import RoutesError
from router_bls.routes.file.load import load
from router_bls.routes.guards.admission import Admission
from tests.support.memory import table_of


@pytest.fixture
def limit(monkeypatch):
    def set_to(name, value):
        monkeypatch.setenv(f"ROUTER_BLS_MAX_{name}", value)
        limits.cache_clear()

    yield set_to
    limits.cache_clear()


@pytest.mark.parametrize("text", ["5000", " 5,000 ", "5_000"])
def test_a_limit_can_be_changed(limit, text):
    limit("PAGES", text)
    assert limits().pages == 5000


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("PAGES", "0", "above 0"),
        ("PAGES", "1,5", "whole number"),
        ("FILE_BYTES", "20MB", "whole number"),
        ("PAGE", "5", "the nearest is 'ROUTER_BLS_MAX_PAGES'"),
    ],
)
def test_a_mistaken_limit_is_named(limit, name, text, cause):
    limit(name, text)
    with pytest.raises(SetupError, match=cause):
        limits()


@pytest.mark.parametrize(("name", "cause"), [("BYTES", "larger than"), ("DEPTH", "2 levels")])
def test_the_routes_files_limits(limit, name, cause):
    limit(f"ROUTES_{name}", "2")
    with pytest.raises(RoutesError, match=cause):
        table_of(r={"all": [{"all": [{"model": "a"}]}]})


def test_admission_counts_requests_and_bytes_and_leaves_room_for_other_choices():
    admission = Admission(requests=6, size=100)
    with ExitStack() as held:
        for _ in range(4):
            held.enter_context(admission.of("stuck", 10))
        with pytest.raises(Busy, match="too many requests"):
            held.enter_context(admission.of("stuck", 1))
        with pytest.raises(Busy, match="too many bytes"):
            held.enter_context(admission.of("other", 61))
        held.enter_context(admission.of("other", 60))
    with admission.of("stuck", 1000):
        pass


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["a", "b", "_c", ",", " "]) | st.text(max_size=3)).map("".join))
def test_any_list_of_models_is_a_plan_of_public_names_or_a_short_refusal(text):
    table = table_of(a={"model": "a"}, b={"model": "b"}, _c={"model": "c"})
    try:
        assert set() < set(table.plan(Parameters({"models": text})).names) <= {"a", "b"}
    except BadInput as error:
        assert (str(error).isprintable(), len(str(error)) < 200) == (True, True)  # noqa: PT017


@settings(max_examples=300)
@given(
    st.binary(max_size=40)
    | st.text("routes:version 1{}[]\n-&*!|>?%@`", max_size=40).map(str.encode)
)
def test_any_bytes_are_refused_as_routes_with_a_line(data):
    with pytest.raises(RoutesError, match=r"^line \d+: "):
        load(data)

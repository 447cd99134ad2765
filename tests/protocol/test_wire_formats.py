from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from router_bls.protocol.answers import Answer, Answers
from router_bls.protocol.errors import BadInput, Busy, Late, NotLoaded, RouterError, from_message
from router_bls.protocol.packing import pack, unpack
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.request import context_of

shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
numbers = st.sampled_from(list("?bhiqBHIQefd")).flatmap(lambda kind: arrays.arrays(kind, shapes))
strings = arrays.arrays(object, shapes, elements=st.binary(max_size=5))
answer = st.builds(
    Answer,
    st.text(max_size=5),
    st.text(max_size=2),
    arrays.arrays(np.int64, st.integers(0, 4)),
    st.dictionaries(st.text(max_size=5), numbers | strings | numbers.map(np.transpose), max_size=3),
)
answers = st.builds(Answers, st.lists(answer, max_size=3).map(tuple), st.booleans())


@given(answers)
def test_packed_answers_come_back_whole(sent):
    received = unpack(pack(sent))
    assert received.partial == sent.partial
    for ours, theirs in zip(sent, received, strict=True):
        np.testing.assert_equal(vars(ours), vars(theirs))
        assert [(t.dtype, t.shape) for t in ours.outputs.values()] == [
            (t.dtype, t.shape) for t in theirs.outputs.values()
        ]


@given(answers, st.data())
def test_packed_answers_that_are_cut_short_are_refused(sent, data):
    packed = pack(sent)
    with pytest.raises(BadInput, match="damaged"):
        unpack(packed[: data.draw(st.integers(0, len(packed) - 1))])


@settings(max_examples=400)
@given(
    answers, st.integers(0, 400), st.binary(max_size=3) | st.sampled_from([b"-1", b"1e999", b"[]"])
)
def test_damaged_answers_unpack_or_are_refused(sent, at, junk):
    packed = pack(sent).tobytes()
    at %= len(packed)
    with suppress(BadInput):
        received = unpack(np.frombuffer(packed[:at] + junk + packed[at + len(junk) :], np.uint8))
        assert all(answer.rows.ndim == 1 for answer in received)


@given(
    st.lists(st.sampled_from(["a", "ocr_en", "_b"]), min_size=1), st.sampled_from([",", " , ,\t"])
)
def test_spaces_and_repeats_in_a_list_are_harmless(names, comma):
    found = Parameters({"models": f" {comma.join(names)}{comma}"}).names("models")
    assert found == tuple(sorted(set(names), key=names.index))


@pytest.mark.parametrize("value", [0, -5, "soon", "nan", "inf", True, 1e30, ""])
def test_a_bad_number_names_its_parameter(value):
    with pytest.raises(BadInput, match="parameter 'deadline_ms' must be a number from 1"):
        context_of(Parameters({"deadline_ms": value}))


def test_a_deadline_is_passed_on_as_a_moment_so_that_its_clock_never_restarts():
    given = Parameters({"deadline_ms": "250", "language": "no"})
    context = context_of(given, sequence_id=7)
    passed = Parameters.received(given.passed_on(context))
    assert passed.values == {"language": "no"}
    later = context_of(passed)
    assert (later.began, later.due, later.key) == (context.began, context.due, "7")


def test_notes_reach_our_models_on_any_server_and_no_other_model():
    given = Parameters({"language": "no"}, notes=("upright", "classified"))
    for send in (given.passed_on, given.sent_away):
        passed = Parameters.received(send(context_of(given)))
        assert (passed.values, passed.notes) == (given.values, given.notes)
    assert given.without() == {"language": "no"}


@given(st.sampled_from(["context", "due_ns", "began_ns", "via"]), st.text() | st.integers())
def test_reserved_parameters_from_a_caller_are_dropped(name, value):
    received = Parameters.received({f"router_bls_{name}": value, "a": 1})
    assert (received.values, received.context) == ({"a": 1}, None)


@pytest.mark.parametrize(
    ("message", "kind", "cause"),
    [
        ("in ensemble 'p', [bad_input] IMAGE: empty", BadInput, "IMAGE: empty"),
        ("[late] a [bad_input] b", Late, "a [bad_input] b"),
        ("Exceeds maximum queue size", Busy, "Exceeds maximum queue size"),
        ("Model x - Error: Model 'x' is not ready.", NotLoaded, "it is not loaded"),
        (
            "OSError: no '/srv/m/1/w.bin'\n\nAt:\n  /srv/m.py(4)",
            RouterError,
            "OSError: no '<path>'",
        ),
        ('Traceback (most recent call last):\n  File "/a/b"\nE: 1/2', RouterError, "E: 1/2"),
    ],
)
def test_a_models_error_keeps_its_status_and_loses_its_paths(message, kind, cause):
    error = from_message(message)
    assert (type(error), str(error)) == (kind, cause)

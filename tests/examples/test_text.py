import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from tests.support.docs import output_of
from tests.support.paths import WEIGHTS

pytestmark = [pytest.mark.large, pytest.mark.timeout(900)]

GOOD, BAD = "a warm and wonderful film . ", "a dull and dreadful mess . "
TEXTS = [GOOD, BAD * 85, BAD, GOOD * 20, GOOD * 10 + "so good", "", GOOD * 10 + "so very good"]
LENGTHS = [8, 512, 8, 122, 64, 2, 65]


def classify(server, texts, **parameters):
    reply = server.infer("sentiment_pipeline", {"TEXT": np.array(texts, object)}, parameters)
    return json.loads(reply.as_numpy("RESULT").item())["rows"], reply.as_numpy("TRUNCATED").tolist()


@pytest.fixture(scope="module")
def reference(server):
    """transformers' own answer, a text at a time."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    [folder] = WEIGHTS.glob("distilbert/distilbert-*")
    network = AutoModelForSequenceClassification.from_pretrained(folder)
    tokenise = AutoTokenizer.from_pretrained(folder)
    with torch.inference_mode():
        return np.concatenate([network(**tokenise(t, return_tensors="pt")).logits for t in TEXTS])


@pytest.mark.parametrize(
    ("route", "computed"), [("packed", LENGTHS), ("buckets", [64, 512, 64, 122, 64, 64, 122])]
)
def test_both_cures_give_the_reference_logits_for_fewer_tokens(server, reference, route, computed):
    tokens = server.infer("tokenise", {"TEXT": np.array(TEXTS, object)})
    rows = {name: tokens.as_numpy(name) for name in ("IDS", "LENGTH")}
    reply = server.infer("sentiment", rows, {"models": route})
    assert np.abs(reply.as_numpy("LOGITS") - reference).max() < 1e-3
    assert reply.as_numpy("COMPUTED").ravel().tolist() == computed


@pytest.mark.parametrize("route", ["packed", "buckets"])
def test_concurrent_requests_of_mixed_lengths_get_their_own_labels(server, route):
    texts = [(GOOD if n % 2 else BAD) * (1 + n) for n in range(16)]
    with ThreadPoolExecutor(16) as pool:
        replies = pool.map(lambda text: classify(server, [text], models=route)[0][0], texts)
    assert [row["labels"][0]["label"] for row in replies] == ["NEGATIVE", "POSITIVE"] * 8


def test_a_longer_text_is_refused_or_truncated_on_request(server):
    texts = [GOOD, BAD * 85 + "awful"]
    with pytest.raises(InferenceServerException, match=r"TEXT\[1\] has more than 512") as caught:
        classify(server, texts)
    assert caught.value.status() == "StatusCode.INVALID_ARGUMENT"
    rows, truncated = classify(server, texts, truncate=True)
    assert (rows[1]["labels"][0]["label"], truncated) == ("NEGATIVE", [False, True])


def test_the_manuals_call(server):
    printed = output_of(sys.executable, "python", "sentiment_pipeline", server)
    assert printed.split() == ["POSITIVE", "NEGATIVE"]

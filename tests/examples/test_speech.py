import re
import sys
import wave
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from router_bls.client import Client
from tests.support.docs import output_of
from tests.support.paths import ROOT

pytestmark = [pytest.mark.large, pytest.mark.timeout(900)]

SPOKEN = "she opened the door and looked into the garden"


def words(text):
    return " ".join(re.findall(r"[a-z]+", text.lower()))


def transcribe(client, model, audio):
    with client.session("speech", models=model) as session:
        chunks = np.array_split(audio, 3)
        return [
            words(session.send({"AUDIO": c[None]})["TRANSCRIPT"].item().decode()) for c in chunks
        ]


@pytest.mark.parametrize("model", ["whisper", "wav2vec2"])
def test_a_transcript_grows_and_a_silent_neighbour_hears_none_of_it(server, model):
    with wave.open(str(ROOT / "examples" / "speech" / "sample.wav")) as file:
        audio = np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / 32768
    with Client(server.url) as client, ThreadPoolExecutor(2) as pool:
        spoken, silent = pool.map(
            lambda clip: transcribe(client, model, clip), [audio, audio[9:] * 0]
        )
    assert 0 < len(spoken[0]) < len(spoken[1]) < len(spoken[2])
    assert (spoken[-1], silent) == (SPOKEN, [""] * 3)


def test_the_manuals_call(server):
    assert (
        words(output_of(sys.executable, "python", "sample.wav", server).splitlines()[-1]) == SPOKEN
    )

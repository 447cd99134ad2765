"""`scripts/bench soak`: mixed traffic and bad files, while routes switch and workers are killed."""

import itertools
import os
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from typing import Annotated

import typer

from benchmarks.measure import print_table
from benchmarks.pages import encode, numbered, page, render
from benchmarks.serving import Served, serving
from router_bls.cli.common import WeightsOption, ready_weights, stderr
from router_bls.client import BadInput, Client, RouterError, Unavailable
from router_bls.protocol.errors import Late, SetupError
from router_bls.triton.repository import Repository

_CLIENTS, _HANG_SECONDS = 4, 120
_SWITCH_SECONDS, _KILL_SECONDS = 5, 50
_VICTIMS = ("ocr_router", "ocr_fast", "ocr_detect", "ocr", "ocr_script", "ocr_zh", "ocr_fuse")
_ROUTES = "  mixed: {{split: {{ocr_en: {}, auto: {}}}}}\n  steady: {{fallback: [ocr_zh, auto]}}\n"
_CHOICES = (None, None, "ocr_en", "ocr_en,ocr_zh", "mixed", "steady")
_FINE = ("right answer", "bad file refused", "unavailable, with its cause")


def soak(
    weights: WeightsOption = None,
    minutes: Annotated[int, typer.Option(min=1, help="How long to go on.")] = 10,
    kill: Annotated[bool, typer.Option(help="Kill a process now and then.")] = True,
) -> None:
    """Check that each request gets its own answer or a clear error, and that memory levels off."""
    with tempfile.TemporaryDirectory() as scratch:
        routes = Path(scratch, "routes.yaml")
        _switch(routes, 0)
        with _serve(weights, routes) as (served, client), ThreadPoolExecutor() as pool:
            end = time.monotonic() + 60 * minutes
            callers = [pool.submit(_call, client, seed, end) for seed in range(_CLIENTS)]
            switches = pool.submit(_every, _SWITCH_SECONDS, end, lambda n: _switch(routes, n))
            last_kill = end - 30 if kill else 0
            kills = pool.submit(
                _every, _KILL_SECONDS, last_kill, lambda n: _kill(served, client, n)
            )
            memory = _every(60, end + 1, lambda n: _memory(served, n))
            outcomes = sum((caller.result() for caller in callers), Counter[str]())
    method = f"{minutes} minutes, {_CLIENTS} clients, {len(switches.result())} route switches"
    print_table(method, [{"outcome": o, "requests": str(n)} for o, n in outcomes.most_common()])
    for title, rows in (("kills", kills.result()), ("memory", memory)):
        if rows:
            print()
            print_table(title, rows)
    if outcomes.keys() - _FINE:
        raise SetupError("Some requests hung, or got a wrong answer or an unclear error.")


@contextmanager
def _serve(weights: Path | None, routes: Path) -> Iterator[tuple[Served, Client]]:
    options = f"--weights={ready_weights(Repository.bundled(), weights)}", f"--routes={routes}"
    with (
        serving(routes.with_name("serve.log"), *options) as served,
        Client(served.url, timeout=_HANG_SECONDS) as client,
    ):
        yield served, client


def _every(
    seconds: float, end: float, act: Callable[[int], dict[str, str]]
) -> list[dict[str, str]]:
    start, done = time.monotonic(), []
    for number in range(1, int((end - start) / seconds) + 1):
        time.sleep(max(0, start + number * seconds - time.monotonic()))
        done.append(act(number))
    return done


def _switch(routes: Path, number: int) -> dict[str, str]:
    shipped = Repository.bundled().routes_file("ocr_router").read_text()
    routes.write_text(shipped + _ROUTES.format(1 + number % 9, 5))
    return {}


def _kill(served: Served, client: Client, number: int) -> dict[str, str]:
    model = _VICTIMS[(number - 1) % len(_VICTIMS)]
    if not (workers := served.workers(model)):
        return {"killed": "none, during a restart", "answering again after s": ""}
    os.kill(workers[-1].pid, signal.SIGKILL)
    killed = time.monotonic()
    stderr.print(f"Killed {model}")
    while time.monotonic() < killed + _HANG_SECONDS:
        time.sleep(0.5)
        with suppress(RouterError):
            client.ocr(page("Back again"), models="ocr_fast,ocr_zh", cache=False)
            break
    return {"killed": model, "answering again after s": f"{time.monotonic() - killed:.0f}"}


def _memory(served: Served, minute: int) -> dict[str, str]:
    footprint = served.footprint()
    return {
        "minute": str(minute),
        "threads": str(footprint.threads),
        "resident MB": f"{footprint.resident_mb:.0f}",
        "of it shared MB": f"{footprint.shared_mb:.0f}",
    }


def _call(client: Client, seed: int, end: float) -> Counter[str]:
    chance, outcomes = Random(seed), Counter[str]()
    for number in itertools.count(1_000_000 * (seed + 2)):
        if time.monotonic() > end:
            break
        # Some come again, so that the cache is in play.
        data, expected = _file(number if chance.random() < 0.8 else chance.randrange(2000, 2020))
        outcomes[outcome := _outcome(client, data, expected, chance.choice(_CHOICES))] += 1
        if outcome.startswith("unavailable"):
            time.sleep(1)
    return outcomes


def _file(number: int) -> tuple[bytes, list[str] | None]:
    """A file with its own number on it, and its lines; a bad one has none."""
    chance = Random(number)
    lines = [f"Request number {number}", *numbered(chance.choice((1, 1, 3, 8, 20, 60)))]
    image = render(lines, pitch=chance.randint(36, 90), column_width=chance.randint(500, 1600))
    match chance.choice(("PNG", "PNG", "JPEG", "WEBP", "PDF", "TIFF", "turned", "cut", "junk")):
        case "PDF" | "TIFF" as kind:
            more = {"save_all": True, "append_images": [render(lines[:1])] * 2, "resolution": 200}
            return encode(image, kind, **more), lines + lines[:1] * 2
        case "turned":
            return encode(image.rotate(chance.choice((90, 180, 270)), expand=True)), lines
        case "cut":
            return encode(image)[:500], None
        case "junk":
            return chance.randbytes(chance.randint(1, 100_000)), None
        case kind:
            return encode(image, kind), lines


def _outcome(client: Client, data: bytes, expected: list[str] | None, models: str | None) -> str:
    try:
        text = client.ocr(data, models=models).text
    except BadInput as error:
        return f"GOOD FILE REFUSED: {error}" if expected else "bad file refused"
    except Late:  # which only the client's own time-out can cause here
        return "HUNG"
    except Unavailable:
        return "unavailable, with its cause"
    except RouterError as error:
        return f"UNCLEAR: {error}"
    if expected and "".join(text.split()) == "".join("".join(expected).split()):
        return "right answer"
    differing = set(text.splitlines()) ^ set(expected or ())
    stderr.print(f"From {models or 'the default'}, these lines differ: {sorted(differing)}")
    return "WRONG ANSWER"

"""A program that reads pages through the Python client, and every field of a result."""

import asyncio
import json
import os
from pathlib import Path

from router_bls.client import (
    AsyncClient,
    BadInput,
    Call,
    Client,
    Line,
    Options,
    Page,
    Reading,
    Result,
    RouterError,
    Routing,
    Unavailable,
)

FIELDS = {
    Result: "text pages routing",
    Page: "width height dpi lines",
    Line: "text confidence box model version candidates",
    Reading: "text confidence model version",
    Routing: "revision partial arms calls",
    Call: "page route arm model version rows status error start_ms ms",
}
PAGE = Path("pages/invoice.png")


def fields(value):
    kind = next(kind for kind in FIELDS if isinstance(value, kind))
    return {name: getattr(value, name) for name in FIELDS[kind].split()}


async def in_a_loop():
    async with AsyncClient(os.environ["URL"], timeout=200, token=None, tls=False) as client:
        return (await client.ocr(PAGE.read_bytes(), models="ocr_zh")).text


options = Options(
    models=["ocr_en"],
    need=1,
    routing_key="k",
    deadline_ms=100_000,
    fusion="first",
    min_confidence=0.1,
    candidates=True,
    cache=False,
    request_id="r",
    parameters={"p": 0.5},
)
with Client(os.environ["URL"]) as client:
    print(json.dumps(client.ocr(PAGE, **options), default=fields))
    for kind, image, more in (
        (BadInput, b"no image", {}),
        (Unavailable, PAGE, {"deadline_ms": 1, "cache": False}),
    ):
        try:
            client.ocr(image, **more)
        except kind as error:
            print(json.dumps([kind.__name__, isinstance(error, RouterError)]))
print(json.dumps(asyncio.run(in_a_loop())))

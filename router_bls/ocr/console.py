"""The console's reader: what the page asks for when someone drops a file on it."""

import io

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from router_bls.client import Client, Result
from router_bls.client.connection import Address
from router_bls.ocr.files import open_image
from router_bls.protocol.context import PROBE_PARAMETER
from router_bls.protocol.limits import limits
from router_bls.protocol.parameters import Parameters

_PREVIEW = (2000, 6000)


def reader_routes(address: Address) -> list[Route]:
    async def read(request: Request) -> Response:
        data, models = await _body(request), request.query_params.get("models") or None
        result = await run_in_threadpool(_read, address, data, models)
        return Response(result.model_dump_json(), media_type="application/json")

    async def preview(request: Request) -> Response:
        """A browser cannot show a TIFF, a HEIC or a PDF's page by itself."""
        number = Parameters(request.query_params).whole("page", 1, limits().pages) or 1
        picture = await run_in_threadpool(_picture, await _body(request), number)
        return Response(picture, media_type="image/jpeg")

    return [
        Route("/api/read", read, methods=["POST"]),
        Route("/api/preview", preview, methods=["POST"]),
    ]


async def _body(request: Request) -> bytes:
    data = bytearray()
    async for piece in request.stream():
        data += piece
        limits().check("file_bytes", len(data), "the file", "bytes or more")
    return bytes(data)


def _read(address: Address, data: bytes, models: str | None) -> Result:
    """On a new connection: one that has failed refuses all calls until it next tries the server."""
    with Client(address.url, token=address.token, tls=address.tls) as client:
        return client.ocr(
            data, models=models, candidates=True, cache=False, parameters={PROBE_PARAMETER: True}
        )


def _picture(data: bytes, number: int) -> bytes:
    image = open_image(data, number)
    image.thumbnail(_PREVIEW)
    image.save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()

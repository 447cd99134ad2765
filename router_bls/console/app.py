"""The console's HTTP side."""

import io
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from preprocess_ensemble.decode import open_page
from preprocess_ensemble.files import Bounds, UnreadableImage
from router_bls.client import BadInput, Client, RouterError
from router_bls.console.watch import Watch
from router_bls.limits import limits
from router_bls.parameters import Parameters

_PREVIEW = (2000, 6000)


def console_app(client: Client, watch: Watch) -> Starlette:
    def state(_: Request) -> Response:
        return JSONResponse(watch.state)

    async def read(request: Request) -> Response:
        data, models = await _body(request), request.query_params.get("models") or None
        result = await run_in_threadpool(
            lambda: client.ocr(data, models=models, candidates=True, cache=False)
        )
        return Response(result.model_dump_json(), media_type="application/json")

    async def preview(request: Request) -> Response:
        """A browser cannot show a TIFF, a HEIC or a PDF's page by itself."""
        number = Parameters(request.query_params).whole("page", 1, limits().pages) or 1
        picture = await run_in_threadpool(_picture, await _body(request), number)
        return Response(picture, media_type="image/jpeg")

    routes = [
        Route("/api/state", state),
        Route("/api/read", read, methods=["POST"]),
        Route("/api/preview", preview, methods=["POST"]),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=routes, exception_handlers={RouterError: _told, UnreadableImage: _told})


async def _body(request: Request) -> bytes:
    data = bytearray()
    async for piece in request.stream():
        data += piece
        limits().check("file_bytes", len(data), "the file", "bytes or more")
    return bytes(data)


def _picture(data: bytes, number: int) -> bytes:
    image = open_page(data, number, Bounds(limits().pixels, limits().pages)).image
    image.thumbnail(_PREVIEW)
    image.save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()


def _told(_: Request, error: Exception) -> Response:
    status = 400 if isinstance(error, BadInput | UnreadableImage) else 502
    return JSONResponse({"error": str(error)}, status)

"""An OCR result, typed."""

from pydantic import BaseModel


class Reading(BaseModel, frozen=True):
    text: str
    confidence: float
    model: str
    version: str


class Line(Reading, frozen=True):
    box: list[tuple[int, int]]
    candidates: list[Reading] = []


class Page(BaseModel, frozen=True):
    width: int
    height: int
    dpi: float | None = None
    lines: list[Line]


class Call(BaseModel, frozen=True):
    page: int
    route: str
    arm: str | None = None
    model: str
    version: str
    rows: int
    status: str
    error: str | None = None
    start_ms: float
    ms: float


class Routing(BaseModel, frozen=True):
    revision: str
    partial: bool
    arms: dict[str, str] = {}
    calls: list[Call]


class Result(BaseModel, frozen=True):
    text: str
    pages: list[Page]
    routing: Routing

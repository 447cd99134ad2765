"""A request's file, given out a page at a time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from preprocess_ensemble import pdf
from preprocess_ensemble.files import File
from preprocess_ensemble.sheets import Sheet, sheet_of
from router_bls.ocr.child import Child
from router_bls.ocr.files import bounds
from router_bls.protocol.context import Context
from router_bls.protocol.errors import Late

Result = TypeVar("Result")


@dataclass(frozen=True)
class Source:
    """An image of one page is passed on as it is. Other pages are drawn in a child process."""

    file: File
    password: str
    context: Context
    waiters: Executor

    @property
    def is_drawn(self) -> bool:
        return self.file.is_pdf or len(self.file.frames) > 1

    async def count_pages(self) -> int:
        if not self.file.is_pdf:
            return len(self.file.frames)
        with bounds() as within:
            return await self._in_child(partial(pdf.count_pages, self.file, within, self.password))

    async def sheet(self, number: int, *, text_layer: bool) -> Sheet:
        if not self.is_drawn:
            return Sheet(self.file.data, self.file.pixels)
        with bounds() as within:
            return await self._in_child(
                partial(sheet_of, self.file, number, within, self.password, text_layer=text_layer)
            )

    async def _in_child(self, work: Callable[[], Result]) -> Result:
        if (seconds := self.context.time_left()) > 0:
            with Child(work) as child:
                result = asyncio.get_running_loop().run_in_executor(self.waiters, child.result)
                try:
                    return await asyncio.wait_for(result, min(seconds, 1e6))
                except asyncio.TimeoutError:
                    pass
        raise Late("the request's deadline passed before the page was drawn")

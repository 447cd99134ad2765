"""How a file is read: a few pages at a time, each taken out as a file of its own.

One pass over a page is the ensemble `ocr_page_cached`, which has three stages:

1. `ocr_preprocess` decodes the page, finds its lines and which way each runs, and crops them
   (`models.preprocess`);
2. `ocr_router` gives the crops to the chosen recognisers (`models.recognise`), and by default asks
   `ocr_script` which of them each line needs;
3. `ocr_postprocess` picks one reading of each line and puts the lines in order
   (`models.postprocess`).

Triton lets no request opt out of a cache, so `ocr_page` is its twin for `cache=false`, and calls
`ocr_detect` directly. A step that is added to `ocr_preprocess` must be added there too.
"""

import asyncio
from contextlib import nullcontext

from postprocess_ensemble.script import ROUTED_SCRIPTS
from preprocess_ensemble.sheets import Sheet
from router_bls.ocr.document import own_text
from router_bls.ocr.document.options import Options
from router_bls.ocr.document.page_numbers import pages_in
from router_bls.ocr.document.passes import Passes
from router_bls.ocr.document.records import Entry, result_tensor
from router_bls.ocr.document.source import Source
from router_bls.protocol.errors import RouterError
from router_bls.protocol.tensors import Array

_PAGES_AT_ONCE = 3  # enough to keep the stages busy


async def read_file(source: Source, options: Options, passes: Passes) -> Array:
    """The tensor RESULT. A failure, or a cancel, stops the pages that have not been sent."""
    count = await source.count_pages()
    numbers = pages_in(options.pages, count)
    waiting, pages, errors = iter(numbers), dict[int, Entry](), dict[int, RouterError]()

    async def read_pages() -> None:
        for number in waiting:
            try:
                pages[number] = await _read_page(source, number, options, passes)
            except RouterError as error:
                if count == 1:
                    raise
                if not options.skip_failed_pages:
                    raise _on_page(number, error) from None
                errors[number] = error.with_traceback(None)  # which would keep the page

    readers = [asyncio.create_task(read_pages()) for _ in numbers[:_PAGES_AT_ONCE]]
    try:
        await asyncio.gather(*readers)
    finally:
        for reader in readers:
            reader.cancel()
    if not pages:
        raise _on_page(*min(errors.items()))
    return result_tensor(pages, passes.reports, errors)


async def _read_page(source: Source, number: int, options: Options, passes: Passes) -> Entry:
    """Draw it, read it, and add what a PDF holds as text."""
    async with passes.stages.drawing_slots(passes.plan) if source.is_drawn else nullcontext():
        sheet = await source.sheet(number, text_layer=options.text_layer)
        if sheet.witness_sheet:
            check = await _read_upright(sheet.witness_sheet, number, passes)
            if own_text.has_wrong_encoding(sheet.witnesses, check):
                sheet = await source.sheet(number, text_layer=False)
        page = await _read_upright(sheet, number, passes)
    page.update({"number": number, "dpi": sheet.dpi} if sheet.dpi else {"number": number})
    if options.text_layer:
        await asyncio.to_thread(own_text.add_own_lines, sheet, page, words=options.words)
    own_text.add_undrawn(sheet, page)
    return page


async def _read_upright(sheet: Sheet, number: int, passes: Passes) -> Entry:
    """The first stage judges which way up a page is, and nearly every page then reads well.

    If one reads badly, a few of its lines are tried the other way up. If those read well, the page
    has a second pass that way.
    """
    first = await passes.read(sheet, number)
    if not first.legibility.is_upside_down(await passes.flipped_confidence(first, number)):
        return first.page
    second = await passes.read(sheet, number, (first.legibility.quarter_turns + 2) % 4)
    # The base recognisers make fair nonsense of another script that is upside down.
    hides_script = _is_in_routed_script(first.page) and not _is_in_routed_script(second.page)
    is_better = first.legibility.yields_to(second.legibility, hides_script=hides_script)
    return second.page if is_better and second.page["lines"] else first.page


def _is_in_routed_script(page: Entry) -> bool:
    lines = [*page["lines"], *page.get("unread", ())]
    return 2 * sum(line.get("script") in ROUTED_SCRIPTS for line in lines) > len(lines)


def _on_page(number: int, error: RouterError) -> RouterError:
    return type(error)(f"page {number}: {error}")

"""Text files as editors save them."""

import codecs


def decoded(data: bytes) -> str:
    """UTF-8, or UTF-16 if a byte-order mark says so. The mark is left out."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig")

from benchmarks.pages import encode, numbered, page, render
from scripts.make_sample import CHINESE, ENGLISH, FOOTER, TITLE

__all__ = ["CHINESE", "ENGLISH", "SAMPLE_LINES", "encode", "numbered", "page", "render"]

SAMPLE_LINES = [TITLE, *ENGLISH, *CHINESE, FOOTER]
OTHER_RECOGNISERS = ("ocr_ko", "ocr_ru", "ocr_el", "ocr_ar", "ocr_hi", "ocr_th", "ocr_vi")

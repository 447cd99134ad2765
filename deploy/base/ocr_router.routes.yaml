# What callers may put in `models`. The pods take a change with no restart.
version: 1
default: auto
routes:
  ocr_en: {model: ocr_en, version: 1}
  ocr_zh: {model: ocr_zh, version: 1}
  ocr_fast: {model: ocr_fast, version: 1}
  auto: {cascade: [ocr_fast, ocr_zh], below: 0.9}

# What callers may put in `models`. A saved change takes effect within two seconds.
version: 1
default: auto
routes:
  ocr_en: {model: ocr_en, version: 1}
  ocr_zh: {model: ocr_zh, version: 1}
  ocr_fast: {model: ocr_fast, version: 1}
  auto: {cascade: [ocr_fast, ocr_zh], below: 0.9}
  ocr_v4: {model: ocr_v4, version: 1}

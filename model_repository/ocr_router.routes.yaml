# What callers may put in `models`. A saved change takes effect within two seconds.
version: 1
default: auto
routes:
  ocr_en: {model: ocr_en, version: 1}
  ocr_zh: {model: ocr_zh, version: 1}
  ocr_fast: {model: ocr_fast, version: 1}
  ocr_ko: {model: ocr_ko, version: 1, load: on_demand}
  ocr_ru: {model: ocr_ru, version: 1, load: on_demand}
  ocr_el: {model: ocr_el, version: 1, load: on_demand}
  ocr_ar: {model: ocr_ar, version: 1, load: on_demand}
  ocr_hi: {model: ocr_hi, version: 1, load: on_demand}
  ocr_th: {model: ocr_th, version: 1, load: on_demand}
  ocr_vi: {model: ocr_vi, version: 1, load: on_demand}
  auto: {cascade: [ocr_fast, ocr_zh], below: 0.9}

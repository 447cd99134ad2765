# Cases for an OCR server. Confidences and boxes differ a little between processors.
varying: [ms, start_ms, error, confidence, box, revision, CONFIDENCE]
cases:
  default_route:
    - {infer: ocr, inputs: {IMAGE: ["@pages/invoice.png"]}}
  each_route:
    - {infer: ocr, inputs: {IMAGE: ["@pages/invoice.png"]}, parameters: {models: ocr_en}, over: http}
    - {infer: ocr, inputs: {IMAGE: ["@pages/invoice.png"]}, parameters: {models: ocr_zh}}
    - {infer: ocr, inputs: {IMAGE: ["@pages/invoice.png"]}, parameters: {models: ocr_fast}}
  fused:
    - {infer: ocr, inputs: {IMAGE: ["@bilingual.png"]}, parameters: {models: "ocr_en,ocr_zh"}, varying: [model]}
  parameters:
    - infer: ocr
      inputs: {IMAGE: ["@pages/invoice.png"]}
      parameters:
        {models: "ocr_zh,ocr_en", need: 1, routing_key: k, deadline_ms: 100000, fusion: first,
         candidates: true, cache: false, min_confidence: "0.1"}
    - {infer: ocr, inputs: {IMAGE: ["@pages/invoice.png"]}, parameters: {models: ocr_en, fusion: vote}}
    - {infer: ocr, inputs: {IMAGE: ["@pages/invoice.png"]}, parameters: {models: ocr_en, fusion: best}}
  pdf:
    - {infer: ocr, inputs: {IMAGE: ["@two-pages.pdf"]}, parameters: {models: ocr_zh}, varying: [width, height]}
  refusals:
    - {infer: ocr, inputs: {IMAGE: [no image]}}
    - {infer: ocr, inputs: {IMAGE: ["@pages/invoice.png"]}, parameters: {models: nobody}, over: http}
  ocr_page:
    - {infer: ocr_page, inputs: {IMAGE: ["@pages/invoice.png"]}, parameters: {models: ocr_en}, keep: [RESULT]}
  a_recogniser_alone:
    - {infer: ocr_zh, inputs: {CROP: [["@line.bgr"]], WIDTH: [[128]]}}
  python_client:
    - shell: python reading.py
  ocr_command:
    - shell: router-bls ocr pages/invoice.png line.bgr --models ocr_en --url "$URL" --json
  health_command:
    - shell: router-bls health --url "$URL" --json
  compare_command:
    - {shell: router-bls compare ocr_en ocr_zh pages --url "$URL" --json, varying: all}
  added_recogniser:
    - {infer: ocr, inputs: {IMAGE: ["@words.png"]}, parameters: {models: ocr_v4}}
    - {infer: ocr, inputs: {IMAGE: ["@words.png"]}, parameters: {models: "ocr_v4,ocr_en", fusion: first}}

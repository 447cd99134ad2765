weights: devanagari_PP-OCRv5_mobile_rec_onnx
tesseract: [Devanagari+eng, Devanagari, hin+eng, hin]

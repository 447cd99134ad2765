weights: cyrillic_PP-OCRv5_mobile_rec_onnx
tesseract: [Cyrillic+eng, Cyrillic, rus+eng, rus]

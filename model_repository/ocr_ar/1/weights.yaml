weights: arabic_PP-OCRv5_mobile_rec_onnx
tesseract: [ara+eng, ara, Arabic]

weights: korean_PP-OCRv5_mobile_rec_onnx
tesseract: [kor+eng, kor, Hangul]

weights: th_PP-OCRv5_mobile_rec_onnx
tesseract: [tha+eng, tha, Thai]

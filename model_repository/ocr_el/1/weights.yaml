weights: el_PP-OCRv5_mobile_rec_onnx
tesseract: [ell+eng, ell, Greek]

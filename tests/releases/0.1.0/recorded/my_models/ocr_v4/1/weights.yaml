weights: PP-OCRv4_mobile_rec_onnx

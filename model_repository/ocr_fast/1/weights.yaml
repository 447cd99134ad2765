weights: PP-OCRv6_small_rec_onnx
precision: low
squeeze: 0.65

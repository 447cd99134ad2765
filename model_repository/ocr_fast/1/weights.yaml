weights: PP-OCRv6_small_rec_onnx
squeeze: 0.75  # a quarter fewer columns to compute

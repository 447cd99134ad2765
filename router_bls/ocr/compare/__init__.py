"""Two OCR routes over the same pages: cost, agreement and, with labels, accuracy."""

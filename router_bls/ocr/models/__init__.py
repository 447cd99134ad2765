"""The models of the OCR pipeline."""

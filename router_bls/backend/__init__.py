"""Triton Python-backend models: the only code that imports `triton_python_backend_utils`.

Triton adds that module's classes only after it has imported a model, so nothing here may touch
them at import time, annotations included.
"""

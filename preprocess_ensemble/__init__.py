"""Decode a page, detect its text lines and crop them: arrays in, arrays out."""

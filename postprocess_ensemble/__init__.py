"""Fuse readings, filter them and put them in order: plain data in, plain data out."""

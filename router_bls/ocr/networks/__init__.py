"""The networks that do the work: arrays in, plain data out."""

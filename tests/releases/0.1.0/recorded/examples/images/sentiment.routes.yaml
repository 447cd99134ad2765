# The text example, less its buckets, for `multimodal` to call.
version: 1
default: packed
routes:
  packed: {model: packed}

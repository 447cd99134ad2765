# What callers may put in `models`. A saved change takes effect within two seconds.
version: 1
default: packed
routes:
  packed: {model: packed}
  buckets:
    switch: {tensor: LENGTH}
    up_to: {64: {model: up_to_64}, 256: {model: up_to_256}}
    else: {model: up_to_512}

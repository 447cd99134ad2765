# What callers may put in `models`. A saved change takes effect within two seconds.
version: 1
default: product
routes:
  product: {model: product}

# What callers may put in `models`. A saved change takes effect within two seconds.
version: 1
default: a
routes:
  a: {model: a}
  b: {model: b}

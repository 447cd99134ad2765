# What callers may put in `models`. A saved change takes effect within two seconds.
version: 1
default: whisper
routes:
  whisper: {model: whisper, version: 1}
  wav2vec2: {model: wav2vec2, version: 1}

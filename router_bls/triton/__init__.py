"""Triton as seen from outside: a repository's files, a server's processes, and its release."""

"""Load-test a repository, and search for better batching settings and instance counts."""

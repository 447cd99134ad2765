"""The `router-bls` command: one file for each subcommand."""

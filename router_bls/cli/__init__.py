"""The `router-bls` command: a file for each subcommand, and the options that they share."""

"""The programs that make the networks which the project ships."""

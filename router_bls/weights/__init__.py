"""Where weights come from, and which of them a model uses."""

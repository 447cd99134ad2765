"""Train the script classifier on text rendered here. See docs/script-classifier.md."""

"""What to ask two routes, and what their scores allow us to say."""

"""Two routes of any router over the same samples, and what that allows us to say."""

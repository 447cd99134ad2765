"""Write a router, and perhaps a pipeline, for models that a user already has."""

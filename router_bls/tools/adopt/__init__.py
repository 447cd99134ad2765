"""Put a router in the place of a model, and take it out again."""

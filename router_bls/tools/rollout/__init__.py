"""Take a candidate from a shadow to all of a route's traffic, on the evidence of live metrics."""

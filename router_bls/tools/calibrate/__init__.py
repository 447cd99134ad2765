"""The cheapest thresholds at which a cascade is shown to agree with its last step."""

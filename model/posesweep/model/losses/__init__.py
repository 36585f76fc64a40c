"""Loss terms and their weighting."""

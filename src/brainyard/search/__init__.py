"""Tree search over a real game or a learned model."""

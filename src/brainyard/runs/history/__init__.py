"""A run's curves, read from its records or its event files."""

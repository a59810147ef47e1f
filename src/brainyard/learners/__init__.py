"""Experience storage and learning algorithms."""

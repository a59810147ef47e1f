"""Magnetic mirror descent, for games with hidden information."""

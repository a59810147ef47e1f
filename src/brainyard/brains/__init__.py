"""Brains that run without JAX."""

"""Gymnasium's environments as an `Env`."""

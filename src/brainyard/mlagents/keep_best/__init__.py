"""Keeping the best checkpoint of a run of `mlagents-learn`."""

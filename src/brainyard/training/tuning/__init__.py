"""Searching for good hyperparameters."""

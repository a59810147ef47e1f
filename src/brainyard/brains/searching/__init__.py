"""Brains and players that search before they decide."""

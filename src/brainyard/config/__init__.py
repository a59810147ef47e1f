"""Layers of settings in, one resolved and frozen config out."""

"""Collectors: the exchange between an environment and its brains."""

"""ML-Agents' wire protocol at both ends, its side channels and its demonstration files."""

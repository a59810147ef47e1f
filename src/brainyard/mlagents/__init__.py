"""Tools for runs of ML-Agents' own trainer."""

"""ML-Agents' configs and command-line options, and their translation into Brainyard's settings."""

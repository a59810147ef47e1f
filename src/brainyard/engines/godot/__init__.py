"""Godot 4: Godot RL Agents' protocol, and Brainyard's own addon, which extends it."""

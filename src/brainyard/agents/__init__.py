"""Sensors, actuators, agents and scenes. They need only NumPy, so a shipped game can use them."""

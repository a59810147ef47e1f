"""How fast Brainyard is, and how much memory it takes."""

"""How well Brainyard learns."""

"""`brainyard board`: the live page."""

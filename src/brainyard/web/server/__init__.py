"""`brainyard serve`: a model over HTTP and WebSocket."""

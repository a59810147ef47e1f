"""The two servers: the board, which shows runs in a browser, and the model server."""

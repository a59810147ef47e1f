"""Game engines' wire protocols. Each gives an `Env`."""

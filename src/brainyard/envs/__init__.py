"""From a target to an `Env`."""

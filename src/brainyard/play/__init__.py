"""From a name to a brain; playing and recording episodes."""

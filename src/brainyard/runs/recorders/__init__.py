"""Where a run's records go: files, TensorBoard, a terminal or a notebook."""

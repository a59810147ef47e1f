"""Networks as ONNX graphs, and weights read from one."""

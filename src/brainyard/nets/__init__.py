"""Networks, each with its ONNX form."""

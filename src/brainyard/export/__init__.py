"""A model as source code for another language. It reads the ONNX file only."""

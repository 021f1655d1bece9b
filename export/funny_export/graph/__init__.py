"""ONNX graph construction and int8 quantization."""

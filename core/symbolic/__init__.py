"""Integer expressions over sizes, and their ranges. It knows nothing of ONNX."""

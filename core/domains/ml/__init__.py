"""What scikit-learn's exports are made of: `ai.onnx.ml`, and the operators of text pipelines.

The specification leaves much of these open. There they give what onnxruntime gives.
"""

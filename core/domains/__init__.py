"""Operators outside ONNX's standard set. Each module is written as a plug-in is: the declarations,
shape rules and kernels of a few operators. `ops` imports them when a model first needs one.
"""

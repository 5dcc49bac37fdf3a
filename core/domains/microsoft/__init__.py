"""onnxruntime's own operators, a module for each family.

They follow its schemas, and where those leave a case open, its CPU kernels.
"""

DOMAIN = "com.microsoft"

"""An import path that release 0.1.0 documented. It holds no pass."""

"""Kernels, a module for each operator family. The runtime imports them all."""

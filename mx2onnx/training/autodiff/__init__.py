"""Reverse-mode differentiation of ONNX graphs, into standard operators."""

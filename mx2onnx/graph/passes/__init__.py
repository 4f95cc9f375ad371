"""Passes from ONNX to ONNX: folding, fusion, int8, float16 and older opsets."""

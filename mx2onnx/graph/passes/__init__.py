"""ONNX to ONNX: rewrite rules for onnxruntime. Each changes a model and returns a count."""

"""ONNX models: split as they are, for any operator, or imported into the graph."""

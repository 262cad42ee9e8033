"""The methods. Each has a `learn`, which takes a `Lesson` and gives an ONNX graph."""

"""Running a model's ONNX graph.

Its one input is float32: pixels × features, or for a graph that sees neighbours, pictures ×
channels × rows × columns. Its output `probabilities` has the classes on the second axis. A scoring
graph adds `score` and `selected`, each with one value for a pixel.
"""

from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Answers(NamedTuple):
    probabilities: Floats
    score: Floats | None = None
    selected: NDArray[np.bool_] | None = None  # whether the pixel is one to score


class Network:
    """It runs on its caller's thread, and several may call it at once."""

    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        self._session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name
        given = {output.name for output in self._session.get_outputs()}
        self.outputs = [name for name in Answers._fields if name in given]

    def run(self, features: Floats) -> Answers:
        values = self._session.run(self.outputs, {self._input: features})
        return Answers(**dict(zip(self.outputs, values, strict=True)))

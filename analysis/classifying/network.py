"""Running a model's ONNX graph.

Its one input is float32: pixels × features, or for a graph that sees neighbours, pictures ×
channels × rows × columns. Its output `probabilities` has the classes on the second axis. A scoring
graph adds `score` and `selected`, each with one value for a pixel.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_PROBE_SIDE = 64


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
        self.input_shape = self._session.get_inputs()[0].shape  # a name for any free length

    @cached_property
    def classes(self) -> int:
        blank = [side if isinstance(side, int) else _PROBE_SIDE for side in self.input_shape[1:]]
        return int(self.run(np.zeros((1, *blank), np.float32)).probabilities.shape[1])

    def run(self, features: Floats) -> Answers:
        values = self._session.run(self.outputs, {self._input: features})
        return Answers(**dict(zip(self.outputs, values, strict=True)))


def checked_network(onnx: bytes, pixel_shape: tuple[int, ...], classes: int) -> Network:
    """A graph from a file, tried on blank pixels. A `ValueError` says what is wrong with it."""
    try:
        network = Network(onnx)
        found = network.run(np.zeros((3, *pixel_shape), np.float32))
    except Exception as error:  # onnxruntime's errors share no other base
        raise ValueError(" ".join(str(error).split())) from None
    wanted = (3, classes, *[1] * (len(pixel_shape) - 1))
    if found.probabilities.shape != wanted or any(
        x is not None and x.shape != (3,) for x in found[1:]
    ):
        raise ValueError(f"it gives the shape {found.probabilities.shape} in place of {wanted}")
    return network

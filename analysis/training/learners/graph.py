"""Writing an ONNX graph a node at a time, in the form that `classifying.network` runs."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

INPUT = "features"

_OPSETS = {"": 17, "ai.onnx.ml": 3}
_IR_VERSION = 8  # of those operator sets, so that older runtimes read the file


class Graph:
    def __init__(self, *input_shape: int | str) -> None:
        self._input = onnx.helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, input_shape)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Append a node and name its output. An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def finish(self, **outputs: str) -> bytes:
        """The file's content, with each keyword as the public name of a node's output."""
        renames = [onnx.helper.make_node("Identity", [outputs[name]], [name]) for name in outputs]
        graph = onnx.helper.make_graph(
            [*self._nodes, *renames],
            "kayser",
            [self._input],
            [onnx.helper.make_empty_tensor_value_info(name) for name in outputs],
            self._constants,
        )
        opsets = [onnx.helper.make_opsetid(*each) for each in _OPSETS.items()]
        model = onnx.helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="Kayser"
        )
        return bytes(onnx.shape_inference.infer_shapes(model).SerializeToString())

    def _constant(self, values: ArrayLike) -> str:
        array, name = np.asarray(values), f"constant_{len(self._constants)}"
        stored = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._constants.append(onnx.numpy_helper.from_array(stored, name))
        return name

"""Writing an ONNX graph as arithmetic on tables, whose rows are the batch."""

import dataclasses
from typing import Any

import numpy as np

from transts_jax.core.problems import needs_extra

with needs_extra("onnx", "Export to ONNX"):
    import onnx

# onnx's own defaults are often newer than the onnxruntime that is installed beside it.
OPSET, IR_VERSION = 17, 8


class Graph:
    """A graph with one float32 input and one output, each with a batch of any size."""

    def __init__(self, input_name: str, num_columns: int) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._input_type = _table_type(input_name, num_columns)
        self.input = Value(self, input_name)

    def op(self, op_type: str, *inputs: Any, **attributes: Any) -> "Value":
        """Adds a node. Inputs other than values become constants: float32, unless int64 arrays."""
        name = f"{op_type}_{len(self._nodes)}"
        names = [x.name if isinstance(x, Value) else self._constant(x) for x in inputs]
        self._nodes.append(onnx.helper.make_node(op_type, names, [name], name, **attributes))
        return Value(self, name)

    def to_bytes(
        self, result: "Value", name: str, num_columns: int, metadata: dict[str, str]
    ) -> bytes:
        """Returns the checked model that outputs `result` under `name`."""
        nodes = [*self._nodes, onnx.helper.make_node("Identity", [result.name], [name])]
        graph = onnx.helper.make_graph(
            nodes,
            "calibrator",
            [self._input_type],
            [_table_type(name, num_columns)],
            self._constants,
        )
        model = onnx.helper.make_model(
            graph,
            opset_imports=[onnx.helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="transts-jax",
        )
        onnx.helper.set_model_props(model, metadata)
        onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()

    def _constant(self, values: Any) -> str:
        is_index = isinstance(values, np.ndarray) and values.dtype == np.int64
        array = values if is_index else np.asarray(values, np.float32)
        name = f"constant_{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(array, name))
        return name


def _table_type(name: str, num_columns: int) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", num_columns])


@dataclasses.dataclass(frozen=True)
class Value:
    """A tensor in a graph. It goes on the left of an operator. Reductions keep their axis."""

    graph: Graph
    name: str

    def op(self, op_type: str, *others: Any, **attributes: Any) -> "Value":
        """Adds a node with this as its first input."""
        return self.graph.op(op_type, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __neg__(self) -> "Value":
        return self.op("Neg")

    def at_least(self, other: Any) -> "Value":
        return self.op("Max", other)

    def at_most(self, other: Any) -> "Value":
        return self.op("Min", other)

    def choose(self, if_true: Any, if_false: Any) -> "Value":
        return self.op("Where", if_true, if_false)

    def log(self) -> "Value":
        return self.op("Log")

    def softmax(self) -> "Value":
        return self.op("Softmax", axis=1)

    def row_max(self) -> "Value":
        return self.op("ReduceMax", axes=[1])

    def row_min(self) -> "Value":
        return self.op("ReduceMin", axes=[1])

    def row_sum(self) -> "Value":
        return self.op("ReduceSum", np.array([1], np.int64))

    def top_class(self) -> "Value":
        """The first column that holds the row's largest value."""
        return self.op("ArgMax", axis=1)

    def look_up(self, table: Any) -> "Value":
        """Given a column of indices, returns those rows of a constant table."""
        return self.graph.op("GatherND", table, self)

"""Quantises an exported model into ONNX's QDQ form, with ONNX Runtime's own tool."""
import onnx
from onnxruntime import quantization


class Inputs(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.feeds = iter([{"x": x}])

    def get_next(self):
        return next(self.feeds, None)


def to_int8(path, x):
    """A convnet gets the tool's defaults, with a scale for each filter: every layer is quantised, with a zero point.

    A transformer is quantised as is usual for a GPU: only the operands of its linear layers, and symmetrically.
    """
    graph = onnx.load(path).graph
    options = {}
    if all(node.op_type != "Conv" for node in graph.node):
        weights = {tensor.name for tensor in graph.initializer}
        linear = [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]
        options = {"op_types_to_quantize": ["MatMul"], "nodes_to_quantize": linear,
                   "extra_options": {"ActivationSymmetric": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]}}
    quantization.quantize_static(path, path, Inputs(x), per_channel=True, **options)

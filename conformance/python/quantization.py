"""Quantises an exported model into ONNX's QDQ form, with ONNX Runtime's own tool."""
import numpy as np
import onnx
from onnx import numpy_helper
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


def to_fp8(path, x):
    """A transformer with the ranges that INT8 would have. The tool's own calibration for FP8 fails on float16."""
    to_int8(path, x)
    model = onnx.load(path)
    e4m3, stretch = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.FLOAT8E4M3FN), 448 / 128
    scales = {node.input[1] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            array = (numpy_helper.to_array(tensor).astype(np.float32) * stretch).astype(e4m3)
        elif tensor.name in scales:
            array = numpy_helper.to_array(tensor) / np.float16(stretch)
        else:
            continue
        tensor.CopyFrom(numpy_helper.from_array(np.asarray(array), tensor.name))
    del model.graph.value_info[:]
    onnx.save(model, path)


FORMS = {"int8": to_int8, "fp8": to_fp8}

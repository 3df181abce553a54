"""Tiny ONNX models that stand in for a user's own."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def write_model(path, nodes, inputs, constants):
    """`nodes` are (operator, inputs, output, attributes), and the last one's output is the model's."""
    graph = helper.make_graph(
        [
            helper.make_node(kind, taken, [made], **attributes)
            for kind, taken, made, attributes in nodes
        ],
        "test",
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in inputs.items()
        ],
        [helper.make_tensor_value_info(nodes[-1][2], onnx.TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(np.asarray(value, np.float32), name)
            for name, value in constants.items()
        ],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path


def brighter_than(path, level):
    return write_model(
        path,
        [("Sub", ["image", "level"], "logits", {})],
        {"image": [1, 3, "h", "w"]},
        {"level": level},
    )


def inpainter(path, scale=255):
    """With LaMa's inputs and output. It paints the mask black."""
    nodes = [
        ("Sub", ["one", "mask"], "kept", {}),
        ("Mul", ["image", "kept"], "holed", {}),
        ("Mul", ["holed", "scale"], "output", {}),
    ]
    return write_model(
        path,
        nodes,
        {"image": [1, 3, 512, 512], "mask": [1, 1, 512, 512]},
        {"one": 1, "scale": scale},
    )


def brightness_classifier(path, size=32):
    """Two logits for a softmax; the second rises with the brightness of the lungs against the rest."""
    lungs = np.zeros((size, size))
    lungs[
        size // 4 : 2 * size // 3, np.r_[size // 6 : 2 * size // 5, 3 * size // 5 : 5 * size // 6]
    ] = 1
    weights = np.tile((lungs / lungs.sum() - 1 / size**2).ravel(), 3)
    nodes = [("Flatten", ["image"], "flat", {}), ("MatMul", ["flat", "weights"], "logits", {})]
    return write_model(
        path,
        nodes,
        {"image": [1, 3, size, size]},
        {"weights": np.column_stack([-weights, weights])},
    )

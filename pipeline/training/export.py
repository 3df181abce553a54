"""Torch networks to ONNX files with 8-bit weights."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from pipeline.training.networks import Member

_SMALLEST_QUANTISED = 16384  # which leaves the heads as floats


SCORES, MAPS = "logits", "evidence"


class _WithMaps(nn.Module):
    def __init__(self, member: Member, findings: int) -> None:
        super().__init__()
        self.member, self._findings = member, findings

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        (logits, evidence), side = self.member.with_evidence(planes), self.member.body.side
        return logits, evidence[..., : self._findings].transpose(1, 2).reshape(1, -1, side, side)


def export_member(
    member: Member, findings: int, size: int, file: Path, *, quantise: bool = True
) -> None:
    """The first `findings` outputs get a map of evidence each."""
    example = torch.rand(1, member.channels, size, size)
    _export(_WithMaps(member, findings), example, [SCORES, MAPS], file, quantise)


def export(network: nn.Module, size: int, file: Path) -> None:
    """For a network of one channel and one output."""
    _export(network, torch.rand(1, 1, size, size), [SCORES], file, quantise=True)


def _export(
    network: nn.Module, example: Tensor, names: list[str], file: Path, quantise: bool
) -> None:
    with warnings.catch_warnings():
        # The tracing exporter takes a second where its successor takes a minute, and writes no
        # stack traces, with their local paths, into the file.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (example,),
            file,
            input_names=["image"],
            output_names=names,
            opset_version=17,
            dynamo=False,
        )
    if quantise:
        model = onnx.load(file)
        _store_weights_in_8_bits(model.graph)
        onnx.save(model, file)


def _store_weights_in_8_bits(graph: onnx.GraphProto) -> None:
    """The runtime expands them, and computes in floats.

    Integer arithmetic would give results that depend on the processor's instruction set, and the
    thresholds were calibrated on one processor.
    """
    output_axis = {
        node.input[1]: int(node.op_type == "MatMul")
        for node in graph.node
        if node.op_type in ("Conv", "MatMul")
    }
    for tensor in list(graph.initializer):
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if name not in output_axis or weights.size < _SMALLEST_QUANTISED:
            continue
        others = tuple(axis for axis in range(weights.ndim) if axis != output_axis[name])
        step = np.maximum(abs(weights).max(others, keepdims=True), 1e-12) / np.float32(127)
        tensor.CopyFrom(
            numpy_helper.from_array(np.rint(weights / step).astype(np.int8), f"{name}.8")
        )
        graph.initializer.append(numpy_helper.from_array(step.astype(np.float32), f"{name}.step"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.32", f"{name}.step"], [name]))
        graph.node.insert(
            0, helper.make_node("Cast", [f"{name}.8"], [f"{name}.32"], to=onnx.TensorProto.FLOAT)
        )

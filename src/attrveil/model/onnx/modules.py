"""Any torch module as ONNX operators, through torch's exporter."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import numpy as np
import onnx
import torch
from torch import nn

from attrveil.core.errors import InputError
from attrveil.model.onnx.graph import OPSET, Graph


def add_module(graph: Graph, module: nn.Module, x: str, example: np.ndarray) -> str:
    """Apply the module to `x`, which holds float32 rows like those of `example`."""
    try:
        with _quiet():
            program = torch.onnx.export(
                module.eval(),
                (torch.tensor(example).float(),),
                dynamo=True,
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise InputError(
            f"PyTorch cannot export this model's network to ONNX ({cause}). An encoder must use "
            "only operators that ONNX has, and must not branch on its input's values."
        ) from error
    assert program is not None
    exported = program.model_proto.graph
    _scrub(exported)
    return graph.splice(exported, x)


def _scrub(graph: onnx.GraphProto) -> None:
    """torch notes the stack trace, with its local paths, of everything that it exports."""
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    for part in (graph, *graph.node, *values):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _scrub(attribute.g)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns, logs and prints about its own internals, even when all is well."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(level)

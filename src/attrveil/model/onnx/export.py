"""Assemble a model's graph, check it, and write it."""

import json
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from attrveil.core.atomic import atomic_file
from attrveil.core.jsonable import jsonable
from attrveil.core.progress import progress
from attrveil.hiders.code.codebook import Codebook
from attrveil.hiders.embedding import Embedding
from attrveil.model.model import Model
from attrveil.model.onnx.check import Check, Checkpoint, check_inside, check_release
from attrveil.model.onnx.code import add_logits, add_symbols
from attrveil.model.onnx.description import differences, input_ports, output_port, sentences
from attrveil.model.onnx.features import add_features
from attrveil.model.onnx.graph import Graph, Port
from attrveil.model.onnx.modules import add_module
from attrveil.model.onnx.probes import make_probes
from attrveil.nn.network import Network

_PROBE_SEED = 0  # fixed, so that a model always gets the same check
_EXAMPLE_ROWS = 3  # torch would take a batch of 1 for a fixed size


def export(model: Model, path: Path, overwrite: bool) -> dict[str, Any]:
    inputs = input_ports(model.featuriser)
    output, notes = output_port(model, inputs), differences(model, inputs)
    interface = {"inputs": inputs, "outputs": [output], "differences": notes}
    manual = [*sentences("Input", inputs), *sentences("Output", [output]), *notes]
    with progress("Exporting to ONNX", 2) as advance:
        graph = Graph(inputs, output)
        probes = make_probes(model.featuriser, inputs, _PROBE_SEED, wild=False)
        features = add_features(graph, model.featuriser, inputs)
        release, checkpoints = _add_stages(graph, model, features, probes.features[:_EXAMPLE_ROWS])
        advance(1)
        wild = make_probes(model.featuriser, inputs, _PROBE_SEED, wild=True)
        check_inside(graph, release, wild, features, checkpoints)
        proto = graph.finish(release)
        proto.producer_version, proto.doc_string = version("attrveil"), "\n".join(manual)
        metadata = jsonable({**interface, "about": asdict(model.about)})
        onnx.helper.set_model_props(proto, {"attrveil": json.dumps(metadata)})
        expected = model.from_features(probes.features)
        stepped = not isinstance(model.release, Network)
        check = check_release(proto, probes.feeds, expected, stepped)
        advance(1)
    with atomic_file(path, overwrite) as draft:
        size = draft.write_bytes(proto.SerializeToString())
    verdict = model.about.verdict
    unmet = f"This model's budget was not shown to be met ({verdict})."
    return jsonable(
        {
            **interface,
            "opsets": {each.domain or "ai.onnx": each.version for each in proto.opset_import},
            "bytes": size,
            "check": check,
            "summary": [*manual, _checked(check, output)],
            "warnings": [unmet] if verdict in ("exceeded", "inconclusive") else [],
        }
    )


def _add_stages(
    graph: Graph, model: Model, x: str, example: np.ndarray
) -> tuple[str, list[Checkpoint]]:
    checkpoints, release = [], model.release
    if encoder := model.encoder:
        x, example = add_module(graph, encoder.module, x, example), encoder.apply(example)
        checkpoints.append(Checkpoint("encoder's vectors", x, encoder.apply))
    if isinstance(release, Codebook):
        logits = add_logits(graph, release.posterior, x, example)
        checkpoints.append(Checkpoint("posterior", logits, release.posterior.logits))
        return add_symbols(graph, release, logits), checkpoints
    assert isinstance(release, Network | Embedding)
    return add_module(graph, release.module, x, example), checkpoints


def _checked(check: Check, output: Port) -> str:
    outcome = (
        "gave the model's own symbol"
        if output.type == "int64"
        else f"were within {check.largest_difference:.1e} of the model's own vector"
    )
    return (
        f"Checked in onnxruntime {check.onnxruntime}, in batches of 1 to "
        f"{max(check.batch_sizes):,}: {check.rows_agreeing:,} of {check.rows:,} made-up rows "
        f"{outcome}."
    )

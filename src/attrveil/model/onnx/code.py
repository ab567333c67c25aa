"""The code hider as ONNX operators: posterior, nearest region, symbol."""

import numpy as np

from attrveil.hiders.code.codebook import LOG_FLOOR, LOG_SCALE, Codebook
from attrveil.hiders.code.forest import Forest
from attrveil.hiders.code.posterior import Posterior
from attrveil.model.onnx.graph import ML_DOMAIN, Graph
from attrveil.model.onnx.modules import add_module


def add_logits(graph: Graph, posterior: Posterior, x: str, example: np.ndarray) -> str:
    networks = filter(None, (posterior.linear, posterior.network))
    terms = [add_module(graph, network.module, x, example) for network in networks]
    if posterior.forest:
        n_logits = posterior.linear.apply(example).shape[1]
        terms.append(_forest(graph, posterior.forest, x, n_logits))
    return graph.op("Sum", *terms)


def add_symbols(graph: Graph, code: Codebook, logits: str) -> str:
    """`cell_log_chances`, `coordinates` and `nearest`, step for step."""
    real = np.result_type(np.float32, code.emphasis, code.centres)
    cells = graph.cast(_log_chances(graph, logits, len(code.meanings), len(code.emphasis)), real)
    lifted = graph.op("LogSoftmax", graph.op("Add", cells, graph.constant(code.emphasis, real)))
    lifted = graph.op("Max", lifted, graph.constant(LOG_FLOOR, real))
    roots = graph.op("Exp", graph.op("Mul", lifted, graph.constant(0.5, real)))
    points = graph.op("Add", roots, graph.op("Mul", lifted, graph.constant(LOG_SCALE, real)))
    products = graph.op("MatMul", points, graph.constant(code.centres.T, real))
    closeness = graph.op("Sub", products, graph.constant(np.square(code.centres).sum(1) / 2, real))
    region = graph.op("ArgMax", closeness, axis=1, keepdims=1)
    return graph.op("Gather", graph.constant(code.symbols, np.int64), region)


def _log_chances(graph: Graph, logits: str, n_kept: int, n_cells: int) -> str:
    def block(start: int, stop: int) -> str:
        return graph.op("Slice", logits, *map(graph.integers, (start, stop, 1)))

    kept = graph.op("Unsqueeze", graph.op("LogSoftmax", block(0, n_kept)), graph.integers(2))
    by_kept = graph.integers(-1, n_kept, n_cells // n_kept)
    hidden = graph.op("LogSoftmax", graph.op("Reshape", block(n_kept, n_kept + n_cells), by_kept))
    return graph.op("Flatten", graph.op("Add", kept, hidden))


def _forest(graph: Graph, forest: Forest, x: str, n_logits: int) -> str:
    """Not ai.onnx.ml 5's TreeEnsemble: far more runtimes have this older form of it."""
    splits = forest.feature >= 0
    # A tree's own nodes come first. The padding after them would be nodes with no parent.
    used = np.arange(splits.shape[1]) <= 2 * splits.sum(1, keepdims=True)
    tree, node = np.nonzero(used)
    leaf = ~splits[used]
    return graph.op(
        "TreeEnsembleRegressor",
        x,
        domain=ML_DOMAIN,
        n_targets=n_logits,
        aggregate_function="SUM",
        nodes_treeids=tree.tolist(),
        nodes_nodeids=node.tolist(),
        nodes_modes=np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.maximum(forest.feature[used], 0).tolist(),
        nodes_values=forest.threshold[used].tolist(),
        nodes_truenodeids=forest.left[used].tolist(),
        nodes_falsenodeids=forest.right[used].tolist(),
        target_treeids=tree[leaf].tolist(),
        target_nodeids=node[leaf].tolist(),
        target_ids=forest.output[tree[leaf]].tolist(),
        target_weights=forest.value[used][leaf].tolist(),
    )

"""Baselines from pixels or sensor windows: one convolutional network with a head per question."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from attrveil.auditing.panel import Answers
from attrveil.auditing.question import Question
from attrveil.core.attribute import balancing_weights
from attrveil.core.seeds import child_seed
from attrveil.nn.network import run_module
from attrveil.nn.trunk import Head, train_trunk

# The trunk is shared, and one row of a tiny cell would otherwise wreck it for every head.
_MAX_WEIGHT = 30.0


def convolutional_answers(
    x: np.ndarray,
    questions: Sequence[Question],
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    weighted: bool,
    seed: int,
    device: torch.device,
) -> list[Answers]:
    train, validation, test = rows
    heads = []
    for asked in questions:
        known = asked.labels[train] >= 0
        weights = known.astype(np.float32)
        if weighted:
            weights[known] = balancing_weights(asked.cells[train][known]).clip(max=_MAX_WEIGHT)
        heads.append(Head(asked.labels[train].clip(min=0), asked.n_classes, weights))
    trunk, top = train_trunk(x[train], heads, child_seed(seed, "baseline"), device)
    scored = np.concatenate([validation, test])
    logits = run_module(nn.Sequential(trunk, top), x[scored], device)
    ends = np.cumsum([asked.n_classes for asked in questions])
    all_answers = []
    for asked, head in zip(questions, np.split(logits, ends[:-1], axis=1), strict=True):
        answers = Answers()
        answers.add(
            "convolutional", head[asked.labels[scored] >= 0], len(asked.labelled(validation))
        )
        all_answers.append(answers)
    return all_answers

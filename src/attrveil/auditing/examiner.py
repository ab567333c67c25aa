"""Trains the classifiers that a protocol calls for, on a release or on the unprotected inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from attrveil.auditing.findings import Protocol
from attrveil.auditing.panel import ATTACKERS, BASELINE_ATTACKERS, READERS, Answers, ask_panel
from attrveil.auditing.paper import paper_answers
from attrveil.auditing.question import Question
from attrveil.auditing.raw_signals import convolutional_answers
from attrveil.auditing.representation import Representation
from attrveil.auditing.syllabus import Topic
from attrveil.core.progress import progress
from attrveil.core.seeds import child_rng, child_seed
from attrveil.core.split import Split

Sheet = dict[Topic, Answers]


@dataclass(frozen=True, eq=False)
class Examiner:
    questions: dict[Topic, Question]
    split: Split
    protocol: Protocol
    seed: int
    device: torch.device

    @cached_property
    def attack_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (train, validation, test) rows of the classifiers that read a release."""
        split = self.split
        if self.protocol == "strict":
            return split.attack, split.validation, split.test
        half = child_rng(self.seed, "half").permutation(split.train)[: len(split.train) // 2]
        return half, split.validation[:0], split.test

    def represent(self, values: np.ndarray) -> Representation:
        return Representation(values, np.concatenate(self.attack_rows[:2]), self.device)

    def on_releases(self, zs: Sequence[Representation]) -> list[Sheet]:
        if self.protocol == "paper":
            return self._paper(zs, self.attack_rows[0])
        return [self._panel(z, self.attack_rows, ATTACKERS, "Attacking the release") for z in zs]

    def on_inputs(self, x: np.ndarray) -> Sheet:
        """The baselines. They learn from every training row that the protocol allows."""
        split, strict = self.split, self.protocol == "strict"
        train = np.union1d(split.fit, split.attack) if strict else split.train
        rows = (train, *self.attack_rows[1:])
        if x.ndim > 2:
            questions = list(self.questions.values())
            answers = convolutional_answers(x, questions, rows, strict, self.seed, self.device)
            return dict(zip(self.questions, answers, strict=True))
        z = Representation(x, train, self.device)
        if strict:
            return self._panel(z, rows, BASELINE_ATTACKERS, "Measuring the unprotected inputs")
        return self._paper([z], train)[0]

    def _panel(
        self,
        z: Representation,
        rows: tuple[np.ndarray, np.ndarray, np.ndarray],
        attackers: Sequence[str],
        label: str,
    ) -> Sheet:
        sheet = {}
        with progress(label, len(self.questions)) as advance:
            for topic, asked in self.questions.items():
                members = attackers if topic.role == "hide" else READERS
                sheet[topic] = ask_panel(z, asked, rows, members, child_seed(self.seed, topic.name))
                advance(1)
        return sheet

    def _paper(self, zs: Sequence[Representation], train: np.ndarray) -> list[Sheet]:
        attributes = {topic.name: asked.attribute for topic, asked in self.questions.items()}
        by_name = paper_answers(zs, list(attributes.values()), train, self.split.test, self.seed)
        return [{topic: each[topic.name] for topic in self.questions} for each in by_name]

"""The rows of one run: read, checked, split and turned into features, once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from attrveil.auditing.auditor import Auditor, AuditSettings
from attrveil.auditing.examiner import Sheet
from attrveil.core.attribute import combine
from attrveil.core.dataset import Dataset, Inputs
from attrveil.core.errors import InputError
from attrveil.core.split import Split, make_split
from attrveil.data.options import Names, as_names
from attrveil.data.source import load_dataset
from attrveil.features.featuriser import BackboneOptions, Featuriser, featurise
from attrveil.nn.device import resolve_device
from attrveil.workflows.independence import separate
from attrveil.workflows.options import Options, one_of, source_options
from attrveil.workflows.provenance import Run, describe_run

# (fit, attack, validation) shares of the training rows. All leave the same validation rows.
FOR_VECTORS = (0.5, 0.35, 0.15)
FOR_SYMBOLS = (0.75, 0.1, 0.15)  # an attacker needs few rows to read a few symbols
FOR_AUDIT = (0.0, 0.85, 0.15)


@dataclass(eq=False)
class Workspace:
    source: Any
    options: Options
    data: Dataset
    settings: AuditSettings
    device: torch.device
    doubts: list[str]
    _baselines: dict[tuple[Any, ...], Sheet] = field(default_factory=dict)

    def split(self, shares: tuple[float, float, float]) -> Split:
        data = self.data
        strata = combine([*data.keep, *data.hide]).codes
        return make_split(strata, data.groups, data.is_test, shares, self.settings.seed)

    @cached_property
    def featurised(self) -> tuple[Featuriser, np.ndarray]:
        """The featuriser, fitted on training rows, and the features of all rows."""
        backbone = BackboneOptions(
            self.options.get("backbone"),
            self.options.get("input_size"),
            self.options.get("pooling"),
        )
        return featurise(self.inputs, self.split(FOR_AUDIT).train, backbone, self.device)

    @property
    def inputs(self) -> Inputs:
        if self.data.inputs is None:
            raise InputError(
                "The table has only labels, so there is nothing to learn from. Name the inputs "
                "with --features, --text or --images."
            )
        return self.data.inputs

    @property
    def x(self) -> np.ndarray:
        return self.featurised[1]

    @property
    def warnings(self) -> tuple[str, ...]:
        featurised = self.featurised[0].warnings if self.data.inputs is not None else ()
        return (*self.data.warnings, *featurised)

    def auditor(self, split: Split, **changes: Any) -> Auditor:
        inputs = None if self.data.inputs is None else self.x
        return Auditor(self.data, inputs, split, replace(self.settings, **changes), self.device)

    def share_baselines(self, auditor: Auditor) -> None:
        """Auditors that ask the same questions of the same rows train their baselines once."""
        settings, split = auditor.settings, auditor.split
        rows = (np.union1d(split.fit, split.attack).tobytes(), split.validation.tobytes())
        key = (settings.protocol, settings.metric, settings.views, *rows)
        if key not in self._baselines:
            self._baselines[key] = auditor.baselines
        auditor.baselines = self._baselines[key]

    def run(self, arguments: Mapping[str, Any]) -> Run:
        names = {"keep": [a.name for a in self.data.keep], "hide": [a.name for a in self.data.hide]}
        arguments = {**names, **arguments, **self.options}
        return describe_run(self.source, self.data, arguments, self.device.type)


def open_workspace(
    source: Any,
    keep: Names | None,
    hide: Names | None,
    options: Options,
    model_columns: Sequence[str] = (),
) -> Workspace:
    if not as_names(hide):
        raise InputError("Name the attribute to hide with --hide.")
    view = one_of("view", options.get("view"), ("overall", "beyond_target"))
    metric = one_of("metric", options.get("metric"), ("balanced", "accuracy"))
    protocol = one_of("protocol", options.get("protocol"), ("strict", "paper"))
    device = resolve_device(options.get("device") or "auto")
    loaded = load_dataset(
        source,
        keep=keep,
        hide=hide,
        expose=options.get("expose"),
        model_columns=model_columns,
        **source_options(options),
    )
    pooling = bool(options.get("budget_covers_pooling"))
    if pooling and loaded.groups is None:
        raise InputError("--budget-covers-pooling needs --group, to say whose rows are whose.")
    separated = separate(loaded, loaded.inputs)
    settings = AuditSettings(
        protocol=protocol,
        view=view,
        metric=metric,
        groups_are_people=loaded.groups is not None and np.bincount(loaded.groups).max() > 1,
        budget_covers_pooling=pooling,
        certifiable=separated.straddles is None,
        seed=options.get("seed") or 0,
    )
    doubts = [separated.straddles] if separated.straddles else []
    workspace = Workspace(source, options, separated.data, settings, device, doubts)
    _check_split(workspace)
    return workspace


def _check_split(workspace: Workspace) -> None:
    data, split = workspace.data, workspace.split(FOR_VECTORS)
    if data.is_test is not None:
        fix = "Put some of those rows on each side, remove them, or leave out --split."
    else:
        fix = "Its rows are in too few groups. Merge classes, or leave out --group."
    for attribute in (*data.keep, *data.hide):
        for side, rows in (("training", split.train), ("test", split.test)):
            if len(absent := np.flatnonzero(attribute.take(rows).counts() == 0)):
                label = attribute.classes[absent[0]]
                raise InputError(f"No {side} row has {attribute.name} = {label}. {fix}")
    symbols = workspace.split(FOR_SYMBOLS)
    if min(len(split.fit), len(symbols.attack), len(split.validation)) < 5:
        raise InputError(
            f"{len(split.train):,} training rows, in these groups, are too few to divide among "
            "the hider, its attackers and validation. Give more rows, or more groups."
        )

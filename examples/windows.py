"""Sensor windows, rows x time x channels: keep a simulated pace, and hide the wearer's build."""

import numpy as np

import attrveil

rng = np.random.default_rng(0)
running, heavy = rng.integers(2, size=(2, 2_000))
phase = np.arange(32) * (0.4 + 0.5 * running[:, None]) + rng.uniform(0, 7, (2_000, 1))
swing = np.stack([np.sin(phase), np.cos(phase) * (1 + heavy[:, None])], axis=2)
windows = swing + 0.5 * rng.normal(size=swing.shape)

labels = {"running": running, "heavy": heavy}
result = attrveil.fit(labels, features=windows, keep="running", hide="heavy", max_advantage=0.2)
print(result)
print(result.transform(windows[:5]))

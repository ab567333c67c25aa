"""Vectors that you already have: release 8 values that hide `group` and keep the rest."""

import numpy as np

import attrveil

rng = np.random.default_rng(0)
group = rng.integers(2, size=6_000)
vectors = rng.normal(size=(6_000, 24)) + 0.6 * group[:, None]

result = attrveil.fit({"group": group}, features=vectors, hide="group", dim=8, max_advantage=0.2)
print(result)
print(result.transform(vectors[:3]))

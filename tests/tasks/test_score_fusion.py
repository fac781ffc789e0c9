from pathlib import Path

import numpy as np
import pytest

from avsr.base.config import ConfigError
from avsr.tasks.score_fusion import TaskConfig, fit_fusion_weights


def test_fit_fusion_weights_finds_bayes_optimal_weights():
    """A one-hot score in Gaussian noise of variance v has the optimal weight 1 / v."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=8000)
    scores = np.eye(3)[labels][:, :, None] + rng.normal(size=(8000, 3, 3)) * [1, 2, 1]
    weights = fit_fusion_weights(scores, labels, np.array([True, True, False]))
    np.testing.assert_allclose(weights, [1, 0.25, 0], rtol=0.1)


@pytest.mark.parametrize(
    ("streams", "systems", "message"),
    [
        (["a.yaml", "b/a.yaml"], {"all": ("a",)}, r"distinct stems, got \['a', 'a'\]"),
        (["a.yaml"], {}, "systems must have at least 1 entry"),
        (["a.yaml"], {"all": ("b",)}, r"subset of \['a'\], got \['b'\]"),
    ],
)
def test_task_config_rejects_invalid_values(streams, systems, message):
    with pytest.raises(ConfigError, match=message):
        TaskConfig(tuple(map(Path, streams)), systems)

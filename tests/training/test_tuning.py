from types import SimpleNamespace

import numpy as np
import pytest

from avsr.base.errors import UserError
from avsr.corpus.utterance import Utterance
from avsr.recognition.weights import FixedWeights
from avsr.training import NoiseSweep, SweepConfig
from avsr.training.tuning import SearchGrid, fit_reliability_weights


def test_fit_reliability_weights_uses_informative_feature():
    rng = np.random.default_rng(0)
    is_clean = rng.random(400) < 0.5
    features = [
        np.column_stack([30 * c + rng.normal(0, 1, 9), rng.normal(size=9)]) for c in is_clean
    ]
    oracle_weights = np.where(is_clean[:, None], [0.9, 0.1], [0.3, 0.7])
    weighting = fit_reliability_weights(features, oracle_weights)
    frames = np.array([[30, -1], [30, 1], [0, 1], [0, -1], [1000, 0], [100, 0]])
    scores = SimpleNamespace(reliability_features=frames, visual_reversal_ratio=None)
    weights = weighting.compute_unmasked_weights(scores)[:, 0]
    np.testing.assert_allclose(weights[:4], [0.9, 0.9, 0.3, 0.3], atol=0.02)
    assert weights[4] == weights[5] < 0.95  # features are clipped to their training range


def test_grid_search_prefers_smoothed_minimum():
    grid = SearchGrid.from_config(SweepConfig(lm_scales=(1.0,), penalties=(0.0,)), stream_count=2)
    error_counts = np.array([30, 30, 9, 30, 30, 25, 20, 15, 12, 11, 10, 11, 12, 15, 20, 25])
    assert grid.select_best(error_counts) == 10


def test_compute_weights_renormalizes_without_masked_stream():
    frame_mask = np.array([[1, 1], [1, 0], [0, 1], [0, 0]])
    weights = FixedWeights((0.0, 1.0)).compute_weights(SimpleNamespace(frame_mask=frame_mask))
    np.testing.assert_allclose(weights, [[0, 1], [1, 0], [0, 1], [0, 0]], atol=1e-5)


def test_held_out_noise_is_only_in_test_partition(tmp_path):
    cuts = [Utterance(f"{i}", "s", ("a",), 0, 1, tmp_path / f"{i}.wav", None) for i in range(9)]
    sweep = NoiseSweep(SweepConfig(snrs=(0.0,), held_out=("white",)))
    train_names = {
        c.name for _, conditions in sweep.make_examples("multi", cuts) for c in conditions
    }
    dev_names = {c.name for c in sweep.make_conditions(cuts, "dev")}
    assert train_names | dev_names == {"clean", "babble_0"}
    assert "white_0" in {c.name for c in sweep.make_conditions(cuts, "test")}
    with pytest.raises(UserError, match="the noises are babble"):
        sweep.parse_condition("white_0", cuts, "train")

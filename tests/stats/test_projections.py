import numpy as np
import scipy.linalg

from avsr.stats.projections import estimate_lda, estimate_mllt, estimate_pca
from avsr.stats.scatter import ScatterStats


def sample_mixed_classes():
    """Sample diagonal-Gaussian classes, multiplied by a random mixing matrix."""
    rng = np.random.default_rng(0)
    labels = rng.integers(8, size=40000)
    latent = rng.normal(size=(8, 4))[labels] + rng.uniform(0.3, 3, (8, 4))[labels] * rng.normal(
        size=(40000, 4)
    )
    mixing = np.eye(4) + 0.4 * rng.normal(size=(4, 4))
    return latent @ mixing.T, labels, mixing


def test_estimate_pca_matches_svd():
    frames, labels, _ = sample_mixed_classes()
    halves = [
        ScatterStats.from_frames(frames[part], labels[part], 8)
        for part in (slice(99), slice(99, None))
    ]
    axes = estimate_pca((halves[0] + halves[1]).covariance, 3)
    expected = np.linalg.svd(frames - frames.mean(axis=0), full_matrices=False)[2][:3]
    np.testing.assert_allclose(np.abs(axes @ expected.T), np.eye(3), atol=1e-6)


def test_estimate_lda_solves_generalized_eigenproblem():
    frames, labels, _ = sample_mixed_classes()
    means = np.array([frames[labels == c].mean(axis=0) for c in range(8)])[labels]
    expected = scipy.linalg.eigh(np.cov(means.T), np.cov((frames - means).T))[1].T[::-1][:2]
    axes = estimate_lda(ScatterStats.from_frames(frames, labels, 8), 2)
    np.testing.assert_allclose(np.abs(axes), np.abs(expected), rtol=5e-3, atol=1e-3)


def test_estimate_lda_ignores_constant_and_duplicate_features():
    frames, labels, _ = sample_mixed_classes()
    padded = np.column_stack([frames, frames[:, 0], np.zeros(len(frames))])
    plain, redundant = (
        x @ estimate_lda(ScatterStats.from_frames(x, labels, 8), 2).T for x in (frames, padded)
    )
    np.testing.assert_allclose(np.abs(plain), np.abs(redundant), atol=0.02)


def test_estimate_mllt_inverts_mixing_of_diagonal_classes():
    frames, labels, mixing = sample_mixed_classes()
    unmixed = np.abs(
        estimate_mllt(ScatterStats.from_frames(frames, labels, 8, by_class=True), 40) @ mixing
    )
    rows = np.sort(unmixed / unmixed.max(axis=1, keepdims=True), axis=1)
    assert rows[:, -2].max() < 0.05
    assert sorted(unmixed.argmax(axis=1)) == [0, 1, 2, 3]

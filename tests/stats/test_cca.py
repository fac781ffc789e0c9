import numpy as np
import pytest
import scipy.linalg
import scipy.stats

from avsr.stats.cca import estimate_cca, estimate_regression, mutual_information


@pytest.fixture
def frames():
    rng = np.random.default_rng(0)
    mixed = rng.standard_normal((2000, 7)) @ (np.eye(7) + 0.3 * rng.standard_normal((7, 7)))
    return (mixed - mixed.mean(axis=0)) * np.logspace(-1, 1, 7)


def test_estimate_cca_matches_scipy_principal_angles(frames):
    angles = scipy.linalg.subspace_angles(frames[:, :4], frames[:, 4:])
    pairs = estimate_cca(np.cov(frames.T), 4)
    np.testing.assert_allclose(pairs.correlations, np.cos(angles[::-1]), atol=1e-3)


def test_estimate_cca_variates_correlate_only_in_pairs(frames):
    first, second, correlations = estimate_cca(np.cov(frames.T), 4)
    variates = np.hstack([frames[:, :4] @ first.T, frames[:, 4:] @ second.T])
    expected = np.block([[np.eye(3), np.diag(correlations)], [np.diag(correlations), np.eye(3)]])
    np.testing.assert_allclose(np.cov(variates.T), expected, atol=1e-3)


def test_mutual_information_matches_scipy_entropies(frames):
    covariance = np.cov(frames.T)
    first, second, joint = (
        scipy.stats.multivariate_normal(cov=block).entropy()
        for block in (covariance[:4, :4], covariance[4:, 4:], covariance)
    )
    expected = (first + second - joint) / np.log(2)
    assert mutual_information(covariance, 4) == pytest.approx(expected, rel=1e-2)


def test_mutual_information_ignores_constant_variable(frames):
    with_constant = np.column_stack([np.ones(len(frames)), frames])
    expected = mutual_information(np.cov(frames.T), 4)
    assert mutual_information(np.cov(with_constant.T), 5) == pytest.approx(expected)


def test_estimate_regression_matches_lstsq(frames):
    expected = np.linalg.lstsq(frames[:, :4], frames[:, 4:], rcond=None)[0].T
    np.testing.assert_allclose(
        estimate_regression(np.cov(frames.T), 4), expected, rtol=1e-2, atol=1e-3
    )

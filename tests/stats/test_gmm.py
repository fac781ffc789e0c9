import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from avsr.stats.gmm import DiagGmmSet


def run_em(features, gaussian_count, iteration_count=30):
    gmms, zeros = DiagGmmSet.create_flat(1, features.shape[1]), np.zeros(len(features), int)
    for iteration in range(iteration_count):
        gmms = gmms.update(gmms.accumulate_stats(features, zeros, zeros + 1))
        yield gmms
        if iteration < 4:
            gmms = gmms.split(np.array([gaussian_count]))


@pytest.mark.parametrize("seed", range(5))
def test_compute_log_likelihoods_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, 4)
    shape = (sizes.sum(), 5)
    model = DiagGmmSet(
        sizes, rng.uniform(1, 9, shape[0]), rng.normal(size=shape), rng.uniform(0.3, 2, shape)
    )
    features = rng.normal(0, 2, (37, 5))
    log_densities = norm.logpdf(features[:, None], model.means, np.sqrt(model.variances)).sum(
        axis=2
    )
    pdf_ids = np.repeat(np.arange(4), sizes)
    weights = [model.counts * (pdf_ids == m) / model.counts[pdf_ids == m].sum() for m in range(4)]
    expected = np.column_stack([logsumexp(log_densities, b=b, axis=1) for b in weights])
    np.testing.assert_allclose(model.compute_log_likelihoods(features), expected, atol=1e-3)
    selected = np.array([3, 0, 3])
    np.testing.assert_allclose(
        model.compute_log_likelihoods(features, selected), expected[:, selected], atol=1e-3
    )


def test_em_recovers_gmm_and_increases_likelihood():
    rng = np.random.default_rng(0)
    features = np.concatenate([rng.normal(-3, 1, (3000, 2)), rng.normal(2, 0.5, (1000, 2))])
    steps = list(run_em(features, 2))
    likelihoods = [model.compute_log_likelihoods(features).mean() for model in steps[1:]]
    assert (np.diff(likelihoods) > -1e-5).all()
    model, order = steps[-1], np.argsort(steps[-1].means[:, 0])
    np.testing.assert_allclose(model.means[order], [[-3, -3], [2, 2]], atol=0.06)
    np.testing.assert_allclose(model.variances[order], [[1, 1], [0.25, 0.25]], rtol=0.1)
    np.testing.assert_allclose(model.counts[order], [3000, 1000], atol=2)


@pytest.mark.parametrize("frame_count", [1, 3, 9])
def test_update_prunes_gaussians_for_degenerate_data(frame_count):
    features = np.column_stack(
        [np.random.default_rng(0).normal(size=frame_count), np.full(frame_count, 7)]
    )
    *_, model = run_em(features, 16)
    assert model.sizes[0] <= max(frame_count // 2, 1)
    assert np.isfinite(model.compute_log_likelihoods(features)).all()

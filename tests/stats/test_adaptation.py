import numpy as np
import pytest
import scipy.optimize
import scipy.stats

from avsr.stats import adaptation
from avsr.stats.fmllr import AlignedFrames, compute_gaussian_posteriors, estimate_fmllr
from avsr.stats.gmm import DiagGmmSet

MATRIX = np.array([[1.2, 0.3, 0.0], [-0.2, 0.8, 0.1], [0.1, 0.0, 1.1]])
SHIFT = np.array([0.5, -1.0, 0.3])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_random_gmms(rng, count=12, size=1):
    shape = (count * size, 3)
    counts = rng.uniform(20, 60, count * size)
    return DiagGmmSet(
        np.full(count, size), counts, rng.normal(0, 3, shape), rng.uniform(0.3, 2, shape)
    )


def sample_frames(gmms, rng, frame_count):
    pdf_ids = rng.integers(len(gmms.sizes), size=frame_count)
    return rng.normal(gmms.means[pdf_ids], np.sqrt(gmms.variances[pdf_ids])), pdf_ids


def accumulate_stats(gmms, features, pdf_ids):
    return gmms.accumulate_stats(features, pdf_ids, np.ones(len(pdf_ids)))


def make_aligned_frames(inputs, pdf_ids):
    return AlignedFrames(inputs.astype(np.float32), pdf_ids, np.ones(len(pdf_ids)))


def test_gaussian_posteriors_match_scipy(rng):
    gmms, features = make_random_gmms(rng, 2, size=3), rng.normal(size=(2, 3))
    normals = scipy.stats.norm(gmms.means[3:], np.sqrt(gmms.variances[3:]))
    joint = gmms.counts[3:] * normals.pdf(features[0]).prod(axis=1)
    actual = compute_gaussian_posteriors(gmms, features, np.array([1, 0])).toarray()
    np.testing.assert_allclose(actual[0], [0, 0, 0, *joint / joint.sum()], atol=1e-5)


def test_adapt_means_map_finds_posterior_mode(rng):
    gmms, features = make_random_gmms(rng, 2), rng.normal(size=(7, 3))
    std = np.sqrt(gmms.variances[0])

    def compute_loss(mean):
        prior = scipy.stats.norm.logpdf(mean, gmms.means[0], std / np.sqrt(5))
        return -prior.sum() - scipy.stats.norm.logpdf(features, mean, std).sum()

    adapted = adaptation.adapt_means_map(
        gmms, accumulate_stats(gmms, features, np.zeros(7, int)), 5
    )
    mode = scipy.optimize.minimize(compute_loss, np.zeros(3)).x
    np.testing.assert_allclose(adapted.means, [mode, gmms.means[1]], atol=1e-4)


def test_adapt_means_mllr_generalizes_to_unobserved_gaussians(rng):
    gmms = make_random_gmms(rng)
    transformed_means, pdf_ids = gmms.means @ MATRIX + SHIFT, np.arange(8).repeat(10)
    stats, class_mask = (
        accumulate_stats(gmms, transformed_means[pdf_ids], pdf_ids),
        np.arange(12) < 11,
    )
    adapted = adaptation.adapt_means_mllr(gmms, stats, class_mask, prior=1e-6)
    np.testing.assert_allclose(adapted.means, [*transformed_means[:11], gmms.means[11]], atol=1e-3)
    regularized = adaptation.adapt_means_mllr(gmms, stats, class_mask, prior=1e9)
    np.testing.assert_allclose(regularized.means, gmms.means, atol=1e-3)


def test_adapt_means_smoothed_shifts_only_nearby_gmms():
    means = np.array([[0.0], [0.01], [50.0]])
    gmms = DiagGmmSet(np.ones(3, int), np.ones(3), means, np.ones((3, 1)))
    stats = accumulate_stats(gmms, np.full((30, 1), 2.0), np.zeros(30, int))
    adapted = adaptation.adapt_means_smoothed(gmms, stats, prior=10, length_scale=0.1)
    np.testing.assert_allclose(adapted.means - means, [[1.5], [1.5], [0]], atol=1e-3)


def test_scale_variances_recovers_factors(rng):
    gmms = make_random_gmms(rng)
    features, pdf_ids = sample_frames(gmms, rng, 20_000)
    features = gmms.means[pdf_ids] + [1, 2, 0.5] * (features - gmms.means[pdf_ids])
    adapted = adaptation.scale_variances(gmms, accumulate_stats(gmms, features, pdf_ids), 1)
    np.testing.assert_allclose(adapted.variances, gmms.variances * [1, 4, 0.25], rtol=0.04)


def test_inflate_variances_pools_to_geometric_mean(rng):
    gmms = make_random_gmms(rng)
    expected = np.tile(2 * scipy.stats.gmean(gmms.variances), (12, 1))
    np.testing.assert_allclose(adaptation.inflate_variances(gmms, 2, 1).variances, expected)


def test_estimate_fmllr_maximizes_likelihood_with_jacobian(rng):
    gmms = make_random_gmms(rng)
    features, pdf_ids = sample_frames(gmms, rng, 150)
    inputs = features @ MATRIX + SHIFT
    normals = scipy.stats.norm(gmms.means[pdf_ids], np.sqrt(gmms.variances[pdf_ids]))

    def compute_loss(flat):
        matrix = flat[:9].reshape(3, 3)
        return (
            -normals.logpdf(inputs @ matrix + flat[9:]).sum() / 150 - np.linalg.slogdet(matrix)[1]
        )

    best = scipy.optimize.minimize(compute_loss, np.eye(4, 3).ravel()).x.reshape(4, 3)
    actual = estimate_fmllr(
        gmms, make_aligned_frames(inputs, pdf_ids), np.eye(3)[None], np.zeros(3), 1e-6
    )
    np.testing.assert_allclose(np.vstack(actual), best, atol=0.01)


def test_estimate_fmllr_inverts_transform_before_projection(rng):
    gmms, projection = make_random_gmms(rng), rng.normal(size=(2, 3, 3))
    features, pdf_ids = sample_frames(gmms, rng, 4000)
    full_projection = projection.reshape(6, 3)
    spliced = features @ np.linalg.pinv(full_projection)
    inputs = (spliced.reshape(-1, 2, 3) @ MATRIX + SHIFT).reshape(-1, 6)
    matrix, offset = estimate_fmllr(
        gmms, make_aligned_frames(inputs, pdf_ids), projection, np.zeros(3), 1e-6
    )
    assert np.std(inputs @ full_projection - features) > 0.5
    assert np.std(inputs @ matrix + offset - features) < 0.06


def test_estimate_fmllr_diagonal_only_scales(rng):
    gmms = make_random_gmms(rng)
    features, pdf_ids = sample_frames(gmms, rng, 4000)
    frames = make_aligned_frames(features * [2, 1, 0.5], pdf_ids)
    matrix, _ = estimate_fmllr(gmms, frames, np.eye(3)[None], np.zeros(3), 1e-6, diagonal=True)
    np.testing.assert_allclose(matrix, np.diag([0.5, 1, 2]), rtol=0.02)


def test_estimate_fmllr_is_finite_for_degenerate_data(rng):
    frames = make_aligned_frames(rng.normal(size=(2, 3)) * [1, 1, 0], np.array([0, 1]))
    actual = estimate_fmllr(make_random_gmms(rng), frames, np.eye(3)[None], np.zeros(3), 100)
    assert np.isfinite(np.vstack(actual)).all()

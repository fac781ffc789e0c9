"""Contour estimators on synthetic inputs with known solutions."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.stats

from avsr.lips.contours.bayes import compute_search_window, find_largest_region
from avsr.lips.contours.estimator import HORIZONTAL_POSITIONS, IS_LOWER_LIP, extract_contour
from avsr.lips.contours.parabolas import ParabolicTemplate
from avsr.lips.contours.pixel_classifier import PixelGmm, fit_classifier
from avsr.lips.contours.snake import Snake, compute_gradient_vector_flow
from avsr.lips.geometry import compute_iou, fill_polygon

Y, X = np.mgrid[:64, :66]


def make_parabolic_contour(upper, lower):
    """Return two parabolas from x = 10 to 56, with apexes at y = 30 - upper and 30 + lower."""
    u = HORIZONTAL_POSITIONS
    return 10 + 46 * u + 30j + 4j * u * (1 - u) * np.where(IS_LOWER_LIP, lower, -upper)


def make_likelihood_map(upper, lower):
    profile = 1 - ((X - 33) / 23) ** 2
    signed_distance = np.minimum(Y - 30 + upper * profile, 30 + lower * profile - Y)
    return scipy.ndimage.gaussian_filter((signed_distance + 0.5).clip(0, 1), 0.8).astype(np.float32)


@pytest.mark.parametrize("estimator", [ParabolicTemplate(), Snake()])
def test_fit_contour_converges_to_edge(estimator):
    contour = estimator.fit_contour(make_likelihood_map(8, 12), make_parabolic_contour(6, 14.5))
    edge = 30 + (1 - ((contour.real - 33) / 23) ** 2) * np.where(IS_LOWER_LIP, 12, -8)
    assert abs(contour.imag - edge).max() < 0.6


def test_gradient_vector_flow_points_to_distant_edge():
    flow = compute_gradient_vector_flow((Y == 30).astype(float))
    assert (flow[25:30, :, 1] > 0).all() and (flow[31:36, :, 1] < 0).all()


def test_extract_contour_inverts_fill_polygon():
    assert (
        compute_iou(
            extract_contour(fill_polygon(make_parabolic_contour(8, 12), (66, 64))),
            make_parabolic_contour(8, 12),
        )
        > 0.93
    )


def test_pixel_gmm_log_likelihood_matches_scipy():
    rng = np.random.default_rng(0)
    clusters = [
        (rng.normal(size=(size, 6)) @ rng.normal(0, 3, (6, 6)) + mean).astype(np.float32)
        for size, mean in ((250, 0), (300, 100), (450, 200))
    ]
    pixels = np.vstack(clusters)[::50]
    expected = sum(
        len(c)
        / 1000
        * scipy.stats.multivariate_normal(c.mean(0), np.cov(c.T) + np.eye(6)).pdf(pixels)
        for c in clusters
    )
    log_likelihoods = PixelGmm.fit(np.vstack(clusters)).compute_log_likelihood(pixels[None])
    np.testing.assert_allclose(log_likelihoods[0], np.log(expected), rtol=1e-3)


def test_log_prior_ratio_equals_log_determinant_ratio():
    samples = np.random.default_rng(0).normal(0, 30, (500, 6)).astype(np.float32)
    assert fit_classifier(2 * samples, samples).log_prior_ratio == pytest.approx(np.log(4**6), 0.01)


def test_find_largest_region_fills_holes_and_scales_window():
    discriminant = np.full((64, 66), -1.0)
    discriminant[20:36, 10:50] = discriminant[50:56, 5:15] = 1
    discriminant[26:30, 20:40] = -1
    region = find_largest_region(discriminant)
    assert region[21:35, 11:49].all() and not region[40:].any()
    assert compute_search_window(region) == (5 + 18j, (50, 20))

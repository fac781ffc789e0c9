"""Gurbuz and Gowdy's features: their invariances, and comparisons with direct definitions."""

import numpy as np
import pytest
import scipy.fft
import scipy.stats

from avsr.features.dct import NormalizedDct
from avsr.features.kurtosis import Fpm, compute_bivariate_kurtosis
from avsr.features.shape import AffineFourier, compute_affine_descriptors
from avsr.features.transforms import FrameDifference
from avsr.lips.regions import Region
from tests.features.synthetic_mouths import (
    make_contour,
    make_images,
    make_mouths,
    make_noisy_contours,
    make_rotation,
    transform_points,
    warp_images,
)

REGION_TYPES = ["exact", "rectangle", "extended"]


@pytest.mark.parametrize("seed", range(20))
def test_affine_descriptors_are_invariant_to_affine_map_and_start_point(seed):
    rng, contours = np.random.default_rng(seed), make_noisy_contours(5, seed)
    transformed = transform_points(
        contours, rng.normal(size=(2, 2)), complex(*rng.normal(0, 30, 2))
    )
    transformed = np.roll(transformed, rng.integers(12), axis=1)
    edge_point = transformed[:, :1] + rng.uniform() * (transformed[:, 1:2] - transformed[:, :1])
    transformed = np.hstack(
        [edge_point, transformed[:, 1:], transformed[:, :1]]
    )  # starting in the middle of an edge
    assert compute_affine_descriptors(transformed, 12) == pytest.approx(
        compute_affine_descriptors(contours, 12), abs=1e-6
    )


def test_affine_descriptors_match_regular_triangle():
    """Its series in x + iy has only the harmonics 1, -2, 4, -5..., in proportion to 1 / k²."""
    triangle = np.array([[0, 9 + 1j, 2 + 4j]])
    expected = [0, 1 / 4, 0, 0, 1 / 16, 0, 0, 1 / 25]
    assert compute_affine_descriptors(triangle, 8)[0] == pytest.approx(expected, abs=1e-6)


def test_differenced_affine_fourier_is_affine_invariant():
    contours = np.vstack([make_contour(), make_contour(30, 9, 16), make_contour(40, 5, 8)])
    transformed = transform_points(contours, make_rotation(-12) @ [[1.4, 0.3], [0, 0.8]], 3 - 2j)
    original, actual = (
        FrameDifference(1)(AffineFourier().extract(make_mouths(o))) for o in (contours, transformed)
    )
    assert original.shape == (3, 16)
    assert np.exp(original[0, 12:15]) == pytest.approx(
        [30 / 36, 25 / 18, 30 / 36 * 18 / 25], rel=1e-4
    )
    assert actual == pytest.approx(original, abs=1e-4)


@pytest.mark.parametrize("region_type", REGION_TYPES)
@pytest.mark.parametrize(("gain", "offset"), [(1, 120), (3, 0), (2, 70)])
@pytest.mark.parametrize("extractor", [NormalizedDct, Fpm])
def test_pixel_features_are_invariant_to_brightness_and_contrast(
    extractor, region_type, gain, offset
):
    images, contours = make_images(3), make_noisy_contours(3)
    original, actual = (
        extractor(Region(region_type)).extract(make_mouths(contours, i))
        for i in (images, gain * images + offset)
    )
    assert original.std() > 0.1
    assert actual == pytest.approx(original, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("extractor", [NormalizedDct(), Fpm()], ids=["dct", "fpm"])
def test_pixel_features_are_robust_to_rotation_scale_and_shear(extractor):
    matrix, images = make_rotation(-15) @ np.array([[1.3, 0.3], [0, 1.2]]), 3 * make_images(1)
    original = extractor.extract(make_mouths(make_contour(), images))
    transformed = extractor.extract(
        make_mouths(transform_points(make_contour(), matrix), warp_images(images, matrix))
    )
    assert np.corrcoef(original, transformed)[0, 1] > 0.9


def test_normalized_dct_has_unit_norm_or_is_zero():
    images = np.concatenate([make_images(1), np.full((1, 96, 96), 200, np.uint8)])
    features = NormalizedDct().extract(make_mouths(make_noisy_contours(2), images))
    assert features.shape == (2, 35)
    assert np.linalg.norm(features, axis=1) == pytest.approx([1, 0])


def compute_mardia_kurtosis(profile):
    """Evaluate eq. 32 directly."""
    points, probs = np.indices(profile.shape).reshape(2, -1).T, profile.ravel() / profile.sum()
    offsets = points - probs @ points
    precision = np.linalg.inv((offsets.T * probs) @ offsets)
    return probs @ np.square(((offsets @ precision) * offsets).sum(axis=1))


@pytest.mark.parametrize("seed", range(10))
def test_bivariate_kurtosis_matches_mardia_definition(seed):
    profile = np.random.default_rng(seed).exponential(size=(8, 8)) ** 3 + seed * np.eye(8)
    assert compute_bivariate_kurtosis(profile) == pytest.approx(compute_mardia_kurtosis(profile))


def test_bivariate_kurtosis_handles_degenerate_profiles():
    counts = np.array([1, 4, 2, 0, 1, 0, 0, 3])
    expected = scipy.stats.kurtosis(np.repeat(np.arange(8), counts), fisher=False)
    horizontal, point = np.outer(np.eye(8)[2], counts), np.outer(np.eye(8)[2], np.eye(8)[5])
    for profile in horizontal, horizontal.T, np.diag(counts), np.diag(counts)[::-1]:
        assert compute_bivariate_kurtosis(profile.astype(float, "C")) == pytest.approx(expected)
    assert compute_bivariate_kurtosis(point) == compute_bivariate_kurtosis(np.zeros((8, 8))) == -1


@pytest.mark.parametrize(("overlap", "stride", "count"), [(True, 8, 77), (False, 16, 24)])
def test_fpm_matches_kurtosis_of_scipy_block_dct(overlap, stride, count):
    image = np.random.default_rng(0).uniform(0, 255, (64, 96)).astype(np.float32)
    blocks = np.lib.stride_tricks.sliding_window_view(image, (16, 16))[::stride, ::stride]
    profiles = abs(scipy.fft.dctn(blocks, axes=(2, 3), norm="ortho"))[..., :8, :8].reshape(-1, 8, 8)
    profiles[:, 0, 0] = 0
    assert len(profiles) == count
    measures = Fpm(overlap=overlap).compute_measures(image[None])[0]
    assert measures == pytest.approx([compute_mardia_kurtosis(p) for p in profiles], rel=1e-3)


def test_fpm_is_minus_one_for_constant_block():
    assert (Fpm().compute_measures(np.full((1, 64, 96), 254.3, np.float32)) == -1).all()

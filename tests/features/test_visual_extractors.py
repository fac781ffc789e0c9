from dataclasses import replace

import cv2
import numpy as np
import pytest
import pywt
import scipy.fft

from avsr.base.config import ConfigError, deserialize
from avsr.base.errors import UserError
from avsr.features.dct import Dct
from avsr.features.dwt import Dwt
from avsr.features.extractor import Extractor
from avsr.features.faps import BROW_FAPS, LIP_FAPS, NEUTRAL_BROWS, BrowFaps, LipFaps
from avsr.features.pixels import DownsampledPixels, Texture
from avsr.features.shape import Fourier, Geometry, ImageMoments, ParabolaParameters, Radii
from avsr.lips.geometry import to_pairs
from avsr.lips.landmarks import NEUTRAL_MOUTH_CENTER, NEUTRAL_OUTER
from avsr.lips.mouths import BOTTOM, CROP_CENTER, INTEROCULAR_DISTANCE, RIGHT
from tests.features.synthetic_mouths import (
    make_contour,
    make_images,
    make_mouths,
    make_noisy_contours,
    make_rotation,
    transform_points,
    warp_images,
)

PIXEL_EXTRACTORS = ["dct", "dwt", "pixels"]
CONTOUR_EXTRACTORS = [
    "geometry",
    "fourier",
    "moments",
    "template",
    "radii",
    "points",
    "lip_faps",
    "aifd",
]
REGION_EXTRACTORS = ["normalised_dct", "fpm", "texture"]


@pytest.mark.parametrize("name", PIXEL_EXTRACTORS + CONTOUR_EXTRACTORS + REGION_EXTRACTORS)
def test_extract_is_finite_for_degenerate_contours_and_independent_of_batch(name):
    crossed, closed, point = make_contour(30, -1, -1), make_contour(30, 0, 0), make_contour(0, 0, 0)
    mouths = make_mouths(np.vstack([make_contour(), crossed, closed, point]), make_images(4))
    extractor = deserialize(Extractor, name)
    features = extractor.extract(mouths)
    assert features.dtype == np.float32
    assert abs(features).max() < 1e5
    assert extractor.extract(mouths[:1])[0] == pytest.approx(features[0], rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "missing_field", "description"),
    [(name, "images", "pixels") for name in PIXEL_EXTRACTORS + REGION_EXTRACTORS]
    + [(name, "outer", "outer lip contour") for name in CONTOUR_EXTRACTORS + REGION_EXTRACTORS]
    + [("texture", "inner", "inner lip contour"), ("brow_faps", "brows", "eyebrows")],
)
def test_extract_names_missing_tracker_output(name, missing_field, description):
    mouths = replace(make_mouths(make_contour(), make_images(1)), **{missing_field: None})
    with pytest.raises(UserError, match=f"`{name}` needs (the )?{description}"):
        deserialize(Extractor, name).extract(mouths)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"dct": {"size": 112}}, r"size must be in \[8, 96\], got 112"),
        ({"dct": {"size": 8, "count": 64}}, r"count must be in \[1, 63\], got 64"),
        ({"dwt": {"resolution": 20}}, r"resolution must be .*got 20"),
        ({"dwt": {"resolution": 4, "levels": 3}}, r"resolution must be .*\(8\), got 4"),
        ({"fpm": {"block": 80}}, r"block must be in \[2, 64\], got 80"),
        ({"geometry": {"measures": []}}, r"measures must contain"),
        ({"points": {"contours": []}}, r"contours must contain"),
        ({"lip_faps": {"contours": []}}, r"contours must contain"),
        ({"lpcc": {"order": 0}}, r"order must be in \[1, 64\], got 0"),
    ],
)
def test_deserialize_rejects_invalid_option(spec, message):
    with pytest.raises(ConfigError, match=message):
        deserialize(Extractor, spec)


def test_geometry_and_radii_match_regular_dodecagon():
    mouths = make_mouths(make_contour(20, 10, 10))
    outer = np.array([20, 20, 300, 240 * np.sin(np.pi / 12)])
    expected = [*outer, *(outer * [0.6, 0.6, 0.36, 0.6])]
    assert Geometry().extract(mouths)[0] == pytest.approx(expected, rel=1e-5)
    assert Radii().extract(mouths)[0] == pytest.approx([10] * 12 + [6] * 12, rel=1e-5)


def test_fourier_matches_fft_of_resampled_contour():
    [contour] = contours = make_noisy_contours(1)
    closed = np.append(contour, contour[0])
    lengths = np.append(0, np.cumsum(abs(np.diff(closed))))
    samples = np.interp(np.arange(4096) / 4096 * lengths[-1], lengths, closed)
    magnitudes = np.linalg.norm(np.fft.rfft(to_pairs(samples), axis=0), axis=1)
    transformed = np.roll(transform_points(contours, 1.7 * make_rotation(40), 5j), 5, axis=1)
    for shape in contours, transformed:
        features = Fourier(contours=("outer",)).extract(make_mouths(shape))
        assert features[0] == pytest.approx(magnitudes[2:6] / magnitudes[1], abs=1e-5)


def test_normalized_moments_match_opencv():
    mouths = make_mouths(make_noisy_contours(1))
    moments = cv2.moments(mouths.outer[0])
    expected = [moments[f"nu{powers}"] for powers in ("20", "11", "02", "30", "21", "12", "03")]
    features = ImageMoments(normalised=True).extract(mouths)[0]
    assert features == pytest.approx(expected * 2, abs=1e-5)  # the inner is the outer, scaled


def test_parabola_parameters_recover_known_parabolas():
    x = np.array([-1, -0.7, -0.3, 0, 0.3, 0.7])
    contour = np.append(18 * x - 5j * (1 - x**2), -18 * x + 9j * (1 - x**2))
    transformed = CROP_CENTER + 2 - 3j + contour * np.exp(0.1j)
    features = ParabolaParameters(contours=("outer",)).extract(make_mouths(transformed[None]))
    assert features[0] == pytest.approx([36, 5, 9, 2, -3, 0.1], abs=1e-4)


def test_faps_respond_only_to_their_points():
    outer, brows = (
        CROP_CENTER + INTEROCULAR_DISTANCE * (points - NEUTRAL_MOUTH_CENTER)[None]
        for points in (NEUTRAL_OUTER, NEUTRAL_BROWS)
    )
    outer[0, BOTTOM] += 0.27j * INTEROCULAR_DISTANCE  # down by the distance from mouth to nose
    outer[0, RIGHT] += 0.28 * INTEROCULAR_DISTANCE  # outwards by half the mouth's width
    brows[0, 0] -= 0.27j * INTEROCULAR_DISTANCE
    mouths = make_mouths(outer, brows=brows)
    values = np.append(LipFaps().extract(mouths), BrowFaps().extract(mouths)).round()
    transformed = {name: v for name, v in zip([*LIP_FAPS, *BROW_FAPS], values, strict=True) if v}
    assert transformed == {
        "raise_b_midlip": -1024,
        "stretch_l_cornerlip": 512,
        "raise_r_o_eyebrow": 512,
    }


def test_dct_matches_scipy_in_zigzag_order():
    images = make_images(1)
    spectrum = scipy.fft.dctn(images[0, 24:72, 24:72].astype(float), norm="ortho")
    expected = spectrum[[0, 1, 2, 1, 0, 0, 1], [1, 0, 0, 1, 2, 3, 2]]
    assert Dct(7, size=48).extract(make_mouths(images=images))[0] == pytest.approx(
        expected, abs=0.01
    )


def test_equalized_dct_is_invariant_to_lighting():
    dim, bright = (
        make_mouths(images=images) for images in (make_images(2), 2 * make_images(2) + 50)
    )
    assert (Dct(equalise=True).extract(dim) == Dct(equalise=True).extract(bright)).all()


@pytest.mark.filterwarnings("ignore:Level value")
def test_dwt_matches_pywavelets():
    images = make_images(1)
    levels = pywt.wavedec2(images[0, 16:80, 16:80].astype(float), "db3", "periodization", 4)
    expected = pywt.coeffs_to_array(levels)[0][:16, :16].ravel()
    assert Dwt().extract(make_mouths(images=images))[0] == pytest.approx(expected, abs=0.01)


def test_downsampled_pixels_are_block_means():
    images = make_images(1)
    expected = images[0, 16:80, 16:80].reshape(16, 4, 16, 4).mean(axis=(1, 3)).ravel()
    assert DownsampledPixels().extract(make_mouths(images=images))[0] == pytest.approx(
        expected, abs=1e-3
    )


def test_texture_is_invariant_to_shape_and_lighting():
    matrix, images = np.array([[0.8, 0.1], [0.1, 1.5]]), make_images(1)
    original = Texture().extract(make_mouths(make_contour(), images))
    transformed = Texture().extract(
        make_mouths(transform_points(make_contour(), matrix), warp_images(images, matrix))
    )
    assert np.corrcoef(original[:, : 8 * 24], transformed[:, : 8 * 24])[0, 1] > 0.99
    assert Texture().extract(make_mouths(make_contour(), 3 * images + 9)) == pytest.approx(
        original, abs=1e-4
    )

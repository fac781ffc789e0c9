import cv2
import numpy as np
import pytest

from avsr.lips import polygons
from avsr.lips.geometry import fill_polygon, to_pairs
from avsr.lips.regions import (
    Region,
    equalize_histograms,
    estimate_angles,
    estimate_shears,
    remove_rotation_and_shear,
)
from tests.features.synthetic_mouths import (
    make_contour,
    make_images,
    make_noisy_contours,
    make_rotation,
    transform_points,
    warp_images,
)

SUPERSAMPLING = 20  # mask pixels per crop pixel


def test_polygon_measurements_match_rasterized_mask():
    contours = transform_points(make_noisy_contours(4), make_rotation(15))
    masks = np.array(
        [
            fill_polygon(contour * SUPERSAMPLING, (96 * SUPERSAMPLING, 96 * SUPERSAMPLING))
            for contour in contours
        ]
    )
    assert polygons.compute_heights(contours) == pytest.approx(
        masks.sum(1).max(1) / SUPERSAMPLING, abs=0.15
    )
    assert polygons.compute_widths(contours) == pytest.approx(
        masks.sum(2).max(1) / SUPERSAMPLING, abs=0.15
    )
    assert polygons.compute_areas(contours) == pytest.approx(
        masks.sum((1, 2)) / SUPERSAMPLING**2, rel=0.01
    )


def test_moments_and_perimeters_match_opencv():
    contours = make_noisy_contours(3)
    powers = np.array([(2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3)])
    results = zip(
        polygons.compute_central_moments(contours, powers),
        polygons.compute_perimeters(contours),
        strict=True,
    )
    for pairs, (moments, perimeter) in zip(
        to_pairs(contours).astype(np.float32), results, strict=True
    ):
        expected = [cv2.moments(pairs)[f"mu{p}{q}"] for p, q in powers]
        assert moments == pytest.approx(expected, rel=1e-3, abs=0.1)
        assert perimeter == pytest.approx(cv2.arcLength(pairs, True))


def test_heights_and_widths_of_rectangle():
    box = np.array([[0, 5, 5 + 3j, 3j]])
    assert (polygons.compute_heights(box), polygons.compute_widths(box)) == (3, 5)


@pytest.mark.parametrize("degrees", [-30, -5, 0, 20])
@pytest.mark.parametrize("shape", [make_contour(), make_contour(20, 12, 16)], ids=["wide", "tall"])
def test_estimate_angles_recovers_rotation(shape, degrees):
    rotated = transform_points(shape, make_rotation(degrees))
    assert np.degrees(estimate_angles(rotated)) == pytest.approx([degrees], abs=1e-6)
    assert polygons.center_contours(remove_rotation_and_shear(rotated)) == pytest.approx(
        polygons.center_contours(shape), abs=1e-6
    )


def test_estimate_shears_recovers_shear():
    shear = np.array([[1, 0.3], [-0.1, 1]])
    assert estimate_shears(transform_points(make_contour(), shear))[0] == pytest.approx(
        shear / np.hypot(*shear)
    )


@pytest.mark.parametrize("kind", ["exact", "rectangle", "extended"])
def test_extract_images_is_invariant_to_affine_transform(kind):
    matrix = make_rotation(17) @ np.array([[1.25, 0.4], [0, 1.1]])
    images, transformed = (
        make_images(1),
        (warp_images(make_images(1), matrix), transform_points(make_contour(), matrix)),
    )
    expected = Region(kind).extract_images(images, make_contour())
    assert abs(Region(kind).extract_images(*transformed) - expected).mean() < 0.05 * expected.std()
    assert (
        abs(Region(kind, unshear=False).extract_images(*transformed) - expected).mean()
        > 0.15 * expected.std()
    )


@pytest.mark.parametrize(("width", "height"), [(96, 64), (80, 48)])
def test_extract_images_covers_expected_area(width, height):
    image = np.zeros((1, 96, 96), np.uint8)
    image[0, 38:58, 28:68] = 100  # bounding box of the lips
    image[0, 38:41, 28:32] = 200  # its corner, outside the contour

    def extract_roi(kind):
        return Region(kind, width, height).extract_images(image, make_contour(40, 10, 10))[0]

    assert np.percentile(extract_roi("exact"), [2, 100]) == pytest.approx(100, abs=1)
    assert extract_roi("rectangle")[1:-1, 1:-1].min() > 80
    assert extract_roi("rectangle")[2, 2] == 200
    assert (extract_roi("extended") > 50).mean() == pytest.approx(1 / 1.5**2, abs=0.02)


def test_equalize_histograms_is_flat_and_invariant_to_lighting():
    images = make_images(2)
    assert np.percentile(equalize_histograms(images), [25, 50, 75]) == pytest.approx(
        [64, 128, 191], abs=8
    )
    assert (equalize_histograms(3 * images + 10) == equalize_histograms(images)).all()

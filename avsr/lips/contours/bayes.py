"""Gurbuz and Gowdy's lip segmenter (section 2.3): as published, and with a shape model prior."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from avsr.base import Floats, Pixels, check_ranges
from avsr.lips.contours.estimator import (
    ContourEstimator,
    ContourFn,
    LipContours,
    LipPatch,
    extract_contour,
)
from avsr.lips.contours.pixel_classifier import (
    LipClassifier,
    compute_pixel_features,
    fit_classifier,
)
from avsr.lips.geometry import Points, SimilarityTransform, compute_iou, fill_polygon
from avsr.lips.shape_model import LIP_GEOMETRY, FaceFit

WINDOW_SCALE = 1.25  # search window size, relative to the previous frame's lip bounding box
BOX_FILTER_SIZE = (3, 3)
MIN_IOU = 0.4  # with the shape model's contour; below it the track is lost
_MAX_WINDOW_SIZE = 2 * LIP_GEOMETRY.interocular_distance  # bounds the cost of a diverged track
_MAX_LOG_RATIO = 4.0  # clips the log likelihood ratio, as the GMM tails are unreliable


def find_largest_region(discriminant: Floats) -> Pixels | None:
    """Return the hole-filled mask of the largest region where smoothed q1 - q2 > 0 (eq. 14)."""
    candidates = (cv2.blur(discriminant, BOX_FILTER_SIZE) > 0).astype(np.uint8)
    contours, _ = cv2.findContours(candidates, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    region = np.zeros_like(candidates)
    cv2.drawContours(region, [max(contours, key=cv2.contourArea)], 0, (1,), cv2.FILLED)
    return region


def compute_search_window(region: Pixels) -> tuple[complex, tuple[int, int]]:
    """Return the corner and size of the bounding box of `region`, scaled by `WINDOW_SCALE`."""
    x, y, width, height = cv2.boundingRect(region)
    margin_x, margin_y = (
        min(math.ceil(side * (WINDOW_SCALE - 1) / 2), (_MAX_WINDOW_SIZE - side) // 2)
        for side in (width, height)
    )
    return complex(x - margin_x, y - margin_y), (width + 2 * margin_x, height + 2 * margin_y)


@dataclass(frozen=True)
class BayesSegmenter(ContourEstimator, name="bayes"):
    """The published method: each frame's segmentation trains the next frame's classifier.

    The shape model provides the initial labels. With `recover`, it also detects a lost track and
    reinitializes the labels.
    """

    recover: bool = True

    def create_contour_fn(self) -> ContourFn:
        return _AdaptiveSegmenter(self.recover)


class _AdaptiveSegmenter:
    def __init__(self, recover: bool) -> None:
        self._recover = recover
        self._is_initialized = False
        self._classifier: LipClassifier | None = None
        self._window, self._size = SimilarityTransform(), LIP_GEOMETRY.size

    def __call__(self, fit: FaceFit) -> LipContours | None:
        outer = self._segment(fit)
        if outer is None and (self._recover or not self._is_initialized):
            self._initialize(fit)
            outer = self._segment(fit)
        return None if outer is None else (outer, fit.inner)

    def _initialize(self, fit: FaceFit) -> None:
        self._window, self._size = LIP_GEOMETRY.get_patch_transform(fit.pose), LIP_GEOMETRY.size
        features = compute_pixel_features(fit.color_region.extract_patch(self._window, self._size))
        labels = fill_polygon(self._window.apply_inverse(fit.outer), self._size)
        self._classifier = fit_classifier(features[labels > 0], features[labels == 0])
        self._is_initialized = True

    def _segment(self, fit: FaceFit) -> Points | None:
        classifier, self._classifier = self._classifier, None
        if classifier is None:
            return None
        features = compute_pixel_features(fit.color_region.extract_patch(self._window, self._size))
        region = find_largest_region(
            classifier.compute_log_likelihood_ratio(features) + classifier.log_prior_ratio
        )
        if region is None:
            return None
        outer = self._window.apply(extract_contour(region))
        if self._recover and compute_iou(outer, fit.outer) < MIN_IOU:
            return None
        self._classifier = fit_classifier(features[region > 0], features[region == 0])
        corner, self._size = compute_search_window(region)
        self._window = self._window.compose(SimilarityTransform(corner))
        return outer


@dataclass(frozen=True)
class ShapePriorBayesSegmenter(ContourEstimator, name="anchored_bayes"):
    """The same classifier, with each frame's labels and priors taken from the shape model.

    A pixel's prior log odds of being lip increase by 1 per `slack` interocular distances inside the
    model's contour. No state is kept between frames, so errors cannot accumulate.
    """

    slack: float = 0.012

    def __post_init__(self) -> None:
        check_ranges(self, slack="[0.001, 1]")

    def create_contour_fn(self) -> ContourFn:
        return self._estimate_contours

    def _estimate_contours(self, fit: FaceFit) -> LipContours | None:
        patch = LipPatch.from_fit(fit)
        features, distance = compute_pixel_features(patch.pixels), patch.signed_distance
        classifier = fit_classifier(features[distance > 1], features[distance < -1.5])
        if classifier is None:
            return None
        log_ratio = classifier.compute_log_likelihood_ratio(features).clip(
            -_MAX_LOG_RATIO, _MAX_LOG_RATIO
        )
        region = find_largest_region(
            log_ratio + distance / (self.slack * LIP_GEOMETRY.interocular_distance)
        )
        return (
            None if region is None else (patch.to_source.apply(extract_contour(region)), fit.inner)
        )

"""Gurbuz and Gowdy's classifier of lip and non-lip pixels (section 2)."""

from dataclasses import dataclass

import cv2
import numpy as np

from avsr.base import Floats, Pixels

CLUSTER_COUNT = 3  # for the lip class: lip, tongue and teeth
MIN_CLASS_PIXELS = 30
_VARIANCE_FLOOR = 1.0  # for 8-bit quantization, and the identical channels of grayscale video
_KMEANS_CRITERIA = (cv2.TERM_CRITERIA_MAX_ITER, 6, 0.0)


def compute_pixel_features(patch: Pixels) -> Floats:
    """Return (H, W, 6) features: R, G, B, and as texture their 3x3 standard deviations."""
    colors = patch.astype(np.float32)
    variances = cv2.blur(colors * colors, (3, 3)) - cv2.blur(colors, (3, 3)) ** 2
    return np.dstack([colors, np.sqrt(np.maximum(variances, 0))])


@dataclass(frozen=True)
class PixelGmm:
    """A mixture of full-covariance Gaussians, one for each K-means cluster (eq. 1-5)."""

    weights: Floats  # (C,)
    means: Floats  # (C, n)
    covariances: Floats  # (C, n, n)
    log_determinant: float  # of the covariance of all the class's pixels

    @classmethod
    def fit(cls, samples: Floats) -> "PixelGmm":
        """Fit to (N, 6) `samples`. K-means starts from terciles of green, deterministically."""
        initial_labels = np.empty((len(samples), 1), np.int32)
        initial_labels[samples[:, 1].argsort(), 0] = (
            np.arange(len(samples)) * CLUSTER_COUNT // len(samples)
        )
        _, labels, _ = cv2.kmeans(
            samples,
            CLUSTER_COUNT,
            initial_labels,
            _KMEANS_CRITERIA,
            1,
            cv2.KMEANS_USE_INITIAL_LABELS,
        )
        clusters = [samples[labels.ravel() == cluster] for cluster in range(CLUSTER_COUNT)]
        clusters = [cluster for cluster in clusters if len(cluster) > 1]
        sizes = np.array([len(cluster) for cluster in clusters])
        return cls(
            sizes / sizes.sum(),
            np.array([cluster.mean(axis=0) for cluster in clusters]),
            np.array([_estimate_covariance(cluster) for cluster in clusters]),
            float(np.linalg.slogdet(_estimate_covariance(samples))[1]),
        )

    def compute_log_likelihood(self, features: Floats) -> Floats:
        """Compute (H, W) log likelihoods of (H, W, n) `features` (eq. 5; constant of eq. 12)."""
        cholesky_factors = np.linalg.cholesky(self.covariances)
        centered = features.reshape(-1, features.shape[-1]).T.copy() - self.means[:, :, None]
        distances = ((np.linalg.inv(cholesky_factors).astype(np.float32) @ centered) ** 2).sum(
            axis=1
        )
        log_normalizers = np.log(
            np.diagonal(cholesky_factors, axis1=1, axis2=2) * np.sqrt(2 * np.pi)
        ).sum(axis=1)
        scores = (np.log(self.weights) - log_normalizers)[:, None] - distances / 2
        max_scores = scores.max(axis=0)
        return (max_scores + np.log(np.exp(scores - max_scores).sum(axis=0))).reshape(
            features.shape[:2]
        )


def _estimate_covariance(samples: Floats) -> Floats:
    scatter = cv2.calcCovarMatrix(samples, np.empty(0), cv2.COVAR_NORMAL | cv2.COVAR_ROWS)[0]
    return scatter / (len(samples) - 1) + _VARIANCE_FLOOR * np.eye(samples.shape[1])


@dataclass(frozen=True)
class LipClassifier:
    lip: PixelGmm
    non_lip: PixelGmm

    def compute_log_likelihood_ratio(self, features: Floats) -> Floats:
        return self.lip.compute_log_likelihood(features) - self.non_lip.compute_log_likelihood(
            features
        )

    @property
    def log_prior_ratio(self) -> float:
        """Eq. 6: each prior is in proportion to the determinant of its class's covariance."""
        return self.lip.log_determinant - self.non_lip.log_determinant


def fit_classifier(lip: Floats, non_lip: Floats) -> LipClassifier | None:
    """Fit to (N, 6) samples of each class. Return None if one has fewer than `MIN_CLASS_PIXELS`."""
    if min(len(lip), len(non_lip)) < MIN_CLASS_PIXELS:
        return None
    return LipClassifier(PixelGmm.fit(lip), PixelGmm.fit(non_lip))

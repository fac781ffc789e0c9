"""fMLLR: the affine feature transform that maximizes a speaker's likelihood (Gales, 1998).

The transform may precede splicing and a projection, so that one small matrix acts on each spliced
frame. The overall map is then not square and has no Jacobian determinant. Half the log determinant
of the output covariance replaces it; for a square map the two differ by a constant.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from avsr.base import Floats, Ints, concat_ranges
from avsr.stats.gmm import DiagGmmSet, expand_features

RIDGE = 1e-5  # for features that are constant, or outnumber the frames
EM_ITERATIONS, LBFGS_ITERATIONS = 2, 25


@dataclass(frozen=True, eq=False)
class AlignedFrames:
    """Frame i is aligned to `pdf_ids[i]` with weight `weights[i]`."""

    inputs: Floats  # (frames, inputs)
    pdf_ids: Ints
    weights: Floats


def estimate_fmllr(
    gmms: DiagGmmSet,
    frames: AlignedFrames,
    projection: Floats,
    offset: Floats,
    prior: float,
    diagonal: bool = False,
) -> tuple[Floats, Floats]:
    """Return an (inputs, dims) matrix and an offset that replace `projection` and `offset`.

    `projection` is (blocks, inputs / blocks, dims), and the same transform acts on each block. The
    transform is regularized towards the identity, with a weight of about `prior` frames.
    """
    loss = _FmllrLoss(frames, projection, offset, prior, diagonal)
    params = np.zeros(len(offset) + projection.shape[1] ** 2)
    for _ in range(EM_ITERATIONS):
        posteriors = compute_gaussian_posteriors(
            gmms, loss.transform_inputs(params), frames.pdf_ids
        )
        precisions, scaled_means = (
            (frames.weights[:, None] * (posteriors @ values)).astype(np.float32)
            for values in (1 / gmms.variances, gmms.means / gmms.variances)
        )
        params = scipy.optimize.minimize(
            loss,
            params,
            (precisions, scaled_means),
            method="L-BFGS-B",
            jac=True,
            tol=1e-6,
            options={"maxiter": LBFGS_ITERATIONS},
        ).x
    return loss.to_affine(params)


def compute_gaussian_posteriors(
    gmms: DiagGmmSet, features: Floats, pdf_ids: Ints
) -> "scipy.sparse.csr_array":
    """Compute sparse (frames, gaussians) posteriors, within the GMM `pdf_ids[frame]`."""
    sizes = gmms.sizes[pdf_ids]
    gaussians, starts = concat_ranges(gmms.offsets[pdf_ids], sizes), np.cumsum(sizes) - sizes
    expanded = expand_features(features).repeat(sizes, axis=0)
    scores = np.einsum("gd,gd->g", expanded, gmms.natural_params[gaussians])
    posteriors = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(sizes))
    posteriors /= np.add.reduceat(posteriors, starts).repeat(sizes)
    return scipy.sparse.csr_array(
        (posteriors, gaussians, np.append(starts, len(posteriors))),
        shape=(len(pdf_ids), len(gmms.counts)),
    )


class _FmllrLoss:
    """The negative log posterior per frame, and its gradient.

    `params` is the output shift, followed by the flattened transform minus the identity, for
    standardized inputs.
    """

    def __init__(
        self,
        frames: AlignedFrames,
        projection: Floats,
        offset: Floats,
        prior: float,
        diagonal: bool,
    ) -> None:
        block_count, block_size, self.dims = projection.shape
        self.total_weight = float(frames.weights.sum())
        self.prior = prior / self.total_weight
        weights = (frames.weights / self.total_weight).astype(np.float32)
        self.mean = weights @ frames.inputs
        self.centered = frames.inputs - self.mean
        self.covariance = (self.centered.T * weights) @ self.centered
        self.initial_matrix = projection.reshape(-1, self.dims)
        self.output_mean = self.mean @ self.initial_matrix + offset
        stds = np.sqrt(
            np.diag(self.covariance).reshape(block_count, block_size).max(axis=0) + RIDGE
        )
        self.scales = (
            np.eye(block_size) if diagonal else np.ones((block_size, block_size))
        ) / stds[:, None]
        scaled_projection = stds[:, None] * projection
        self.scaled_projection = scaled_projection / np.sqrt(
            np.square(scaled_projection).sum() / self.dims
        )

    def to_affine(self, params: Floats) -> tuple[Floats, Floats]:
        matrix = self._compute_matrix(params)
        return matrix, (self.output_mean + params[: self.dims] - self.mean @ matrix).astype(
            np.float32
        )

    def transform_inputs(self, params: Floats) -> Floats:
        shift = (self.output_mean + params[: self.dims]).astype(np.float32)
        return self.centered @ self._compute_matrix(params) + shift

    def __call__(
        self, params: Floats, precisions: Floats, scaled_means: Floats
    ) -> tuple[float, Floats]:
        matrix, outputs, transform_params = (
            self._compute_matrix(params),
            self.transform_inputs(params),
            params[self.dims :],
        )
        output_grad = (precisions * outputs - scaled_means) / self.total_weight
        quadratic_term = np.sum(
            outputs * (output_grad - scaled_means / self.total_weight), dtype=np.float64
        )
        cross_covariance = self.covariance @ matrix
        output_covariance = matrix.T @ cross_covariance + RIDGE * np.eye(self.dims)
        value = (
            quadratic_term
            - np.linalg.slogdet(output_covariance)[1]
            + self.prior * transform_params @ transform_params
        ) / 2
        matrix_grad = self.centered.T @ output_grad - cross_covariance @ np.linalg.inv(
            output_covariance
        )
        transform_grad = np.tensordot(
            matrix_grad.reshape(self.scaled_projection.shape),
            self.scaled_projection,
            ([0, 2], [0, 2]),
        )
        transform_params_grad = (
            self.scales * transform_grad
        ).ravel() + self.prior * transform_params
        return float(value), np.concatenate([output_grad.sum(axis=0), transform_params_grad])

    def _compute_matrix(self, params: Floats) -> Floats:
        delta = (
            self.scales * params[self.dims :].reshape(self.scales.shape)
        ) @ self.scaled_projection
        return (self.initial_matrix + delta.reshape(self.initial_matrix.shape)).astype(np.float32)

"""Parallel model combination (PMC): clean cepstral GMMs, compensated for each cut's noise.

Speech and noise powers add, so in each log mel band `y = log(exp(x + h) + exp(n))`. Means follow
this exactly (the log-add approximation; Gales, 1995). Variances and time derivatives follow its
slope at the mean (the continuous-time approximation).

Mean normalization has subtracted an unknown channel `h` from the cut. It is estimated from the
constraint that the combined model, like the normalized features, has zero mean.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from avsr.base import Floats, Ints
from avsr.features import Mfcc
from avsr.features.noise_suppression import select_noise_frames
from avsr.models.emission import EmissionModel
from avsr.stats import DiagGmmSet

NEWTON_STEPS = 4
CHANNEL_RIDGE = 0.05  # regularizes `h` toward a flat gain in bands where noise masks the speech


@dataclass(frozen=True, eq=False)
class CompensatedModel(EmissionModel, name="pmc"):
    """`mixtures` model mean-normalized `mfcc`, followed by any number of its time derivatives."""

    mixtures: DiagGmmSet
    mfcc: Mfcc
    noise_fraction: float  # of a cut's frames, lowest energy first, that estimate the noise

    def scores(self, features: Floats, states: Ints | None = None) -> Floats:
        noise = features[select_noise_frames(features[:, 0], self.noise_fraction)]
        noise_mean = self._to_log_mel(noise.mean(axis=0))
        gmms = self.combine_with_noise(
            self.estimate_channel(noise_mean), noise_mean, noise.var(axis=0)
        )
        return gmms.compute_log_likelihoods(features, states)

    def estimate_channel(self, noise_mean: Floats) -> Floats:
        """Solve for the (bands,) `h` that zeroes the model's mean in (bands,) `noise_mean`."""
        priors = (self.mixtures.counts / self.mixtures.counts.sum()).astype(np.float32)
        channel = np.zeros_like(noise_mean)
        centering = np.eye(len(noise_mean)) - 1 / len(noise_mean)
        for _ in range(NEWTON_STEPS):
            noisy, slopes = _compute_log_add(self._clean_log_mel + channel, noise_mean)
            slope = priors @ slopes
            hessian = np.diag(slope**2 + 1e-3) + CHANNEL_RIDGE**2 * centering
            gradient = slope * (priors @ noisy) + CHANNEL_RIDGE**2 * centering @ channel
            channel -= np.linalg.solve(hessian, gradient)
        return channel

    def combine_with_noise(
        self, channel: Floats, noise_mean: Floats, noise_variances: Floats
    ) -> DiagGmmSet:
        """Return the GMMs in stationary noise of (bands,) `noise_mean` and (dims,) variances."""
        cepstra = self.mfcc.dct_matrix.shape[1]
        noisy, slopes = _compute_log_add(self._clean_log_mel + channel, noise_mean)
        jacobians = (slopes @ self._band_jacobians).reshape(-1, cepstra, cepstra)
        shape = (len(noisy), -1, cepstra)  # blocks of static features, deltas, ...
        means = self.mixtures.means.astype(np.float32).reshape(shape) @ jacobians
        means[:, 0] = noisy @ self.mfcc.dct_matrix
        variances = self.mixtures.variances.astype(np.float32).reshape(shape) @ jacobians**2
        noise_jacobians = np.eye(cepstra, dtype=np.float32) - jacobians
        variances += noise_variances.reshape(-1, cepstra) @ noise_jacobians**2
        # Linearization halves the variance where speech equals noise; real mixed signals do not.
        floor = np.minimum(self.mixtures.variances, noise_variances).clip(1e-6)
        variances = np.maximum(variances.reshape(floor.shape), floor)
        return replace(self.mixtures, means=means.reshape(floor.shape), variances=variances)

    def _to_log_mel(self, features: Floats) -> Floats:
        return features[..., : len(self._inverse_dct)].astype(np.float32) @ self._inverse_dct

    @cached_property
    def _inverse_dct(self) -> Floats:
        """(cepstra, bands)."""
        return np.linalg.pinv(self.mfcc.dct_matrix)

    @cached_property
    def _clean_log_mel(self) -> Floats:
        """(gaussians, bands) the clean static means."""
        return self._to_log_mel(self.mixtures.means)

    @cached_property
    def _band_jacobians(self) -> Floats:
        """(bands, cepstra * cepstra) each band's term in d(noisy cepstra)/d(clean cepstra)."""
        products = self._inverse_dct.T[:, :, None] * self.mfcc.dct_matrix[:, None, :]
        return products.reshape(len(products), -1)


def _compute_log_add(speech: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Return log(exp(speech) + exp(noise)), and its derivative with respect to `speech`."""
    ratios = np.exp(np.minimum(speech - noise, 80))
    return noise + np.log(1 + ratios), ratios / (1 + ratios)

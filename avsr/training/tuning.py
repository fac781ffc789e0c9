"""Grid search for stream weights, LM scale and word insertion penalty on a dev set.

Each dev cut is decoded once per condition, with one SIMD lane per grid point. The error counts give
three types of weights: `oracle` per condition, `fixed` for all conditions, and `blind`.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from avsr.base import Executor, Floats, Ints, UserError, split_into_chunks
from avsr.corpus import Utterance
from avsr.decoding import Engine
from avsr.media import NoiseCondition
from avsr.recognition import Recognizer
from avsr.recognition.batch_scoring import score_conditions
from avsr.recognition.rejection import compute_mismatch
from avsr.recognition.weights import DecodingParams, FixedWeights, ReliabilityWeights
from avsr.scoring import count_token_errors
from avsr.training.conditions import NoiseSweep, SweepConfig

FIXED_PARAMS_KEY = "fixed"  # in `Recognizer.params_by_condition`
CUTS_PER_TASK = 4
MAX_FALSE_REJECTION_RATE = 0.01
RELIABILITY_STRIDE = 15  # frames
WEIGHT_STEPS = {1: 1, 2: 15, 3: 6}  # by stream count; 4 for more streams
WEIGHT_KERNEL_STD = 0.1  # of the Gaussian kernel that smooths error counts over stream weights
SNR_KERNEL_STD = 4.0  # dB, of the kernel that smooths them over SNRs
MIN_ORACLE_WEIGHT = 0.04  # floor that keeps the log of a zero weight finite
RIDGE = 0.01  # relative to the variance of a standardized reliability feature


@dataclass(frozen=True)
class SearchGrid:
    """The Cartesian product of (LM scale, penalty) pairs and stream weights."""

    scale_penalty_pairs: list[tuple[float, float]]
    stream_weights: Floats  # (points, streams), each row summing to 1

    @classmethod
    def from_config(cls, config: SweepConfig, stream_count: int) -> "SearchGrid":
        steps = WEIGHT_STEPS.get(stream_count, 4)
        points = itertools.product(range(steps + 1), repeat=stream_count)
        weights = np.array([point for point in points if sum(point) == steps]) / steps
        return cls(list(itertools.product(config.lm_scales, config.penalties)), weights)

    @property
    def decoding_params(self) -> list[DecodingParams]:
        weightings = [FixedWeights(tuple(row)) for row in self.stream_weights.tolist()]
        return [DecodingParams(w, *pair) for pair in self.scale_penalty_pairs for w in weightings]

    def select_best(self, error_counts: Floats) -> int:
        """Return the index of the minimum of `error_counts`, smoothed over neighboring weights.

        On a small dev set the raw minimum is mostly sampling noise. Ties go to the median index.
        """
        distances = np.square(self.stream_weights[:, None] - self.stream_weights).sum(axis=2) / 2
        kernel = np.exp(-distances / (2 * WEIGHT_KERNEL_STD**2)) + 2 * np.eye(len(distances))
        smoothed = (error_counts.reshape(-1, len(kernel)) @ (kernel / kernel.sum(axis=0))).ravel()
        ties = np.flatnonzero(smoothed <= smoothed.min() + 1e-9)
        return int(ties[len(ties) // 2])


@dataclass(frozen=True)
class DevResult:
    """One recognizer's result for one dev cut in one condition."""

    condition: NoiseCondition
    errors: Ints  # (grid points,)
    word_count: int
    reliability_features: Floats | None  # None with one stream
    visual_reversal_ratio: float | None
    mismatch: float | None  # computed for a sample of the results only


@dataclass
class DevErrorCounts:
    """One recognizer's (grid points,) word errors by condition, and its result for each cut."""

    errors: dict[NoiseCondition, Ints] = field(default_factory=dict)
    results: list[DevResult] = field(default_factory=list)

    def add(self, result: DevResult) -> None:
        self.errors[result.condition] = self.errors.get(result.condition, 0) + result.errors
        self.results.append(result)

    def smooth_over_snrs(self, condition: NoiseCondition) -> Floats:
        """Return the errors in `condition`, plus those of its noise at nearby SNRs, weighted."""
        if condition.snr is None:
            return self.errors[condition].astype(float)
        terms = [
            np.exp(-(((other.snr - condition.snr) / SNR_KERNEL_STD) ** 2) / 2) * errors
            for other, errors in self.errors.items()
            if other.noise == condition.noise and other.snr is not None
        ]
        return np.sum(terms, axis=0)


def tune_recognizers(
    recognizers: Sequence[Recognizer],
    cuts: Sequence[Utterance],
    sweep: NoiseSweep,
    engine: Engine,
    executor: Executor,
) -> list[Recognizer]:
    """Tune each recognizer's decoding parameters on `cuts`, in the `dev` noise partition."""
    sample = [cut for cut in cuts if not cut.load_error]
    sample = sample[:: math.ceil(len(sample) / sweep.config.most_dev_cuts) or 1]
    grids = [SearchGrid.from_config(sweep.config, len(r.streams)) for r in recognizers]
    task = partial(_count_errors, recognizers, grids, sweep.make_conditions(cuts, "dev"), engine)
    counts = [DevErrorCounts() for _ in recognizers]
    for results in executor.map(task, split_into_chunks(sample, CUTS_PER_TASK), "Tuning"):
        for index, result in results:
            counts[index].add(result)
    return list(map(_select_best_params, recognizers, grids, counts))


def fit_reliability_weights(
    features: Sequence[Floats], oracle_weights: Floats
) -> ReliabilityWeights:
    """Fit each utterance's (frames, dims) `features` to (utterances, streams) `oracle_weights`.

    This is a ridge regression on the log weights. Minimizing word errors directly does worse under
    cross-validation, because a dev set has too few errors.
    """
    frames = np.concatenate(features).astype(np.float64)
    limits, std = np.percentile(frames, [0.5, 99.5], axis=0), frames.std(axis=0) + 1e-3
    means = np.array([np.clip(utterance, *limits).mean(axis=0) for utterance in features])
    inputs = (means - means.mean(axis=0)) / std
    targets = np.log(np.maximum(oracle_weights, MIN_ORACLE_WEIGHT))
    covariance = inputs.T @ inputs / len(inputs) + RIDGE * np.eye(len(std))
    slopes = np.linalg.solve(covariance, inputs.T @ targets / len(inputs)) / std[:, None]
    intercepts = targets.mean(axis=0) - means.mean(axis=0) @ slopes
    return ReliabilityWeights(np.vstack([intercepts, slopes]), limits)


def _count_errors(
    recognizers: Sequence[Recognizer],
    grids: Sequence[SearchGrid],
    conditions: Sequence[NoiseCondition],
    engine: Engine,
    cuts: Sequence[Utterance],
) -> list[tuple[int, DevResult]]:
    """Return each result with the index of its recognizer."""
    results = []
    params = [grid.decoding_params for grid in grids]
    for cut in cuts:
        for scored in score_conditions(recognizers, cut, conditions, "dev"):
            index, scores = scored.system_index, scored.scores
            if not scores.frame_mask.any(axis=0).all():
                continue
            model = recognizers[index].acoustic_model
            hypotheses = model.decode(scores, params[index], engine)
            errors = [count_token_errors(cut.words, h.words if h else ()) for h in hypotheses]
            features = (
                scores.reliability_features[::RELIABILITY_STRIDE].copy()
                if len(model.streams) > 1
                else None
            )
            ratio = scores.visual_reversal_ratio if len(model.streams) > 1 else None
            is_sampled = cut is cuts[0] or scored.condition.noise is None
            mismatch = compute_mismatch(scores, model.graph_compiler) if is_sampled else None
            result = DevResult(
                scored.condition, np.array(errors), len(cut.words), features, ratio, mismatch
            )
            results.append((index, result))
    return results


def _select_best_params(
    recognizer: Recognizer, grid: SearchGrid, counts: DevErrorCounts
) -> Recognizer:
    if not counts.errors:
        raise UserError(
            f"No dev cut has the audio and video that `{recognizer.info.system}` needs."
        )
    params = grid.decoding_params
    fixed_index = grid.select_best(np.sum(list(counts.errors.values()), axis=0))
    fixed = replace(
        params[fixed_index], max_mismatch=_calibrate_rejection(counts.results, fixed_index)
    )
    if len(recognizer.streams) == 1:
        return replace(recognizer, params=fixed)
    best_indices = {c: grid.select_best(counts.smooth_over_snrs(c)) for c in counts.errors}
    features = [
        r.reliability_features for r in counts.results if r.reliability_features is not None
    ]
    weight_indices = [best_indices[r.condition] % len(grid.stream_weights) for r in counts.results]
    weighting = fit_reliability_weights(features, grid.stream_weights[weight_indices])
    if ratios := [
        r.visual_reversal_ratio for r in counts.results if r.visual_reversal_ratio is not None
    ]:
        weighting = replace(weighting, dev_reversal_ratio=float(np.median(ratios)))
    oracle = {condition.name: params[index] for condition, index in best_indices.items()}
    return replace(
        recognizer,
        params=replace(fixed, weighting=weighting),
        params_by_condition={FIXED_PARAMS_KEY: fixed, **oracle},
    )


def _calibrate_rejection(results: Sequence[DevResult], grid_index: int) -> float:
    """Raise the default `max_mismatch` if it would reject dev cuts that are at least half right."""
    mismatches = [
        result.mismatch
        for result in results
        if result.mismatch is not None and 2 * result.errors[grid_index] <= result.word_count
    ]
    quantile = np.quantile(mismatches or [0.0], 1 - MAX_FALSE_REJECTION_RATE, method="higher")
    return max(DecodingParams.max_mismatch, float(quantile))

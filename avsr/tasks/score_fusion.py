"""Score-level fusion of per-stream class scores, shared by speaker and emotion recognition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from avsr.base import Bools, ConfigError, Floats, Ints, UserError
from avsr.features import AudioVisualInput
from avsr.graph import GraphCompiler
from avsr.lips import Tracker
from avsr.media import probe_media
from avsr.recognition import AcousticModel, Stream
from avsr.recognition.input_loading import StreamSelection
from avsr.recognition.recognizer import Recognizer, SystemInfo
from avsr.recognition.weights import DecodingParams, FixedWeights, compute_softmax

MIN_WEIGHT = 1e-3  # of a stream whose scores are scaled to unit variance
WEIGHT_DECAY = 1e-3  # keeps the weights finite when the classes are separable
MAX_STREAMS = 8


@dataclass(frozen=True)
class TaskConfig:
    """The stream config files, and the systems that fuse those streams."""

    streams: tuple[Path, ...]
    systems: Mapping[str, tuple[str, ...]]  # name -> stream file stems, by increasing priority

    def __post_init__(self) -> None:
        names = [path.stem for path in self.streams]
        if not 0 < len(set(names)) == len(names) <= MAX_STREAMS:
            raise ConfigError(
                f"streams must have 1 to {MAX_STREAMS} files with distinct stems, got {names}."
            )
        if not self.systems:
            raise ConfigError("systems must have at least 1 entry, got 0.")
        for system, stems in self.systems.items():
            if not stems or not set(stems) <= set(names):
                raise ConfigError(
                    f"systems: `{system}` must be a non-empty subset of {names}, got {list(stems)}."
                )

    @property
    def stream_masks(self) -> dict[str, Bools]:
        """Each system's (streams,) mask."""
        names = [path.stem for path in self.streams]
        return {system: np.isin(names, stems) for system, stems in self.systems.items()}


@dataclass(frozen=True, eq=False)
class FusionSystem:
    name: str
    weights: Floats  # (streams,) exactly 0 for an unused stream


S = TypeVar("S", bound=FusionSystem)


def select_available_system(systems: Sequence[S], is_available: Bools) -> S | None:
    """Return the last of `systems` that uses only streams in the (streams,) mask `is_available`."""
    return next((s for s in reversed(systems) if is_available[s.weights > 0].all()), None)


def fit_fusion_weights(scores: Floats, labels: Ints, stream_mask: Bools) -> Floats:
    """Fit (streams,) positive weights by multinomial logistic regression.

    `scores` is (trials, classes, streams) and `labels` is (trials,). Streams outside
    `stream_mask` get the weight 0.
    """
    from scipy.optimize import minimize

    centered = (scores - scores.mean(axis=1, keepdims=True))[:, :, stream_mask]
    stds = centered.std(axis=(0, 1)) + 1e-9
    scaled, rows = centered / stds, np.arange(len(labels))

    def compute_loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        posteriors = compute_softmax(scaled @ weights)
        loss = -np.log(posteriors[rows, labels] + 1e-300).mean() + WEIGHT_DECAY * weights @ weights
        posteriors[rows, labels] -= 1
        gradient = np.einsum("tc,tcs->s", posteriors, scaled) / len(labels)
        return float(loss), gradient + 2 * WEIGHT_DECAY * weights

    bounds = [(MIN_WEIGHT, None)] * len(stds)
    solution = minimize(compute_loss_and_gradient, np.ones(len(stds)), jac=True, bounds=bounds)
    weights = np.zeros(len(stream_mask))
    weights[stream_mask] = solution.x / stds
    return weights


def build_multistream_recognizer(
    name: str, streams: Sequence[Stream], graph_compiler: GraphCompiler, tracker: Tracker
) -> Recognizer:
    """Build an equally weighted multi-stream HMM from a single-stream `graph_compiler`."""
    params = DecodingParams(FixedWeights((1 / len(streams),) * len(streams)))
    model = AcousticModel(tuple(streams), graph_compiler.to_multi_stream(len(streams), 0))
    return Recognizer(SystemInfo(name), model, tracker, params)


def load_clip(
    recognizer: Recognizer, path: Path, streams: StreamSelection, max_duration: float
) -> AudioVisualInput:
    """Load a media file of up to `max_duration` seconds, without offset correction."""
    if (duration := probe_media(path).duration) > max_duration:
        raise UserError(
            f"{path} lasts {duration:.0f} s, and the limit is {max_duration:.0f} s: "
            "split it into clips."
        )
    return recognizer.create_transcriber(streams, sync=False).load_input(path)

"""Dev set decoding during training, checkpoint selection and early stopping."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

import numpy as np

from avsr.base import Floats
from avsr.features import AudioVisualInput
from avsr.models import EmissionModel
from avsr.models.network import ValidationRecord
from avsr.recognition import Hypothesis
from avsr.recognition.stream import find_stream_path
from avsr.scoring import count_token_errors
from avsr.training.model_trainer import TrainingContext

MAX_DEV_CUTS = 300
MAX_REJECTED_CHECKPOINTS = 3  # consecutive; then training stops


@dataclass(frozen=True)
class Validator:
    """Decodes a sample of the dev cuts, each in one of the training conditions."""

    context: TrainingContext

    @property
    def word_count(self) -> int:
        return sum(len(words) for words, _ in self._utterances)

    def count_errors(self, model: EmissionModel) -> int:
        return sum(
            count_token_errors(words, self._decode(model, x)) for words, x in self._utterances
        )

    def _decode(self, model: EmissionModel, features: Floats) -> tuple[str, ...]:
        compiler = self.context.graph_compiler
        lexicon, graph = compiler.lexicon, compiler.decoding_graph
        path = find_stream_path(model, features, graph, self.context.engine)
        return Hypothesis.from_arcs(lexicon, graph, path.arcs, np.ones(0)).words if path else ()

    @cached_property
    def _utterances(self) -> list[tuple[tuple[str, ...], Floats]]:
        """Each sampled cut's transcript and features."""
        pipeline, conditions = self.context.pipeline, cycle(self.context.conditions)
        cuts = [cut for cut in self.context.dev_cuts if not cut.load_error]
        av_inputs = (
            (cut.words, AudioVisualInput.from_utterance(cut).add_noise(condition, "train"))
            for cut, condition in zip(
                cuts[:: len(cuts) // MAX_DEV_CUTS + 1], conditions, strict=False
            )
        )
        return [
            (w, pipeline(x)) for w, x in av_inputs if pipeline.extractor.get_frame_mask(x).any()
        ]


def should_keep_checkpoint(curve: Sequence[ValidationRecord]) -> bool:
    """Return whether the last error count is within sampling noise of the minimum.

    Selecting the strict minimum would often select an undertrained network. A second criterion gets
    no tolerance: it must not exceed the final error count of the first.
    """
    previous_stages = [record for record in curve if record.criterion != curve[-1].criterion]
    if previous_stages and curve[-1].dev_errors > previous_stages[-1].dev_errors:
        return False
    min_errors = min(record.dev_errors for record in curve)
    return curve[-1].dev_errors <= min_errors + 1 + 1.5 * math.sqrt(min_errors)


def should_stop_early(curve: Sequence[ValidationRecord]) -> bool:
    """Return whether the last `MAX_REJECTED_CHECKPOINTS` checkpoints were all rejected."""
    ends = range(len(curve), len(curve) - MAX_REJECTED_CHECKPOINTS, -1)
    return len(curve) > len(ends) and not any(should_keep_checkpoint(curve[:end]) for end in ends)

from dataclasses import dataclass

import pytest

from avsr.experiments.model_selection import DevErrors, select_best


@dataclass(frozen=True)
class System:
    uses_audio: bool
    visual_extractors: tuple
    streams: tuple


AUDIO, FUSED = System(True, (), ("audio",)), System(True, ("dct",), ("audio", "video"))


@pytest.mark.parametrize(
    ("fused_errors", "fused_clean_wer", "expected"),
    [
        ([2] * 10, 10.0, FUSED),
        ([0, 9] * 5, 10.0, AUDIO),  # fewer errors, but not significantly
        ([2] * 10, 30.0, AUDIO),  # better in noise, but much worse on clean audio
        ([6] * 10, 10.0, AUDIO),
    ],
)
def test_select_best_needs_evidence_for_fusion(fused_errors, fused_clean_wer, expected):
    errors = {
        AUDIO: DevErrors([5] * 10, 50.0, 10.0),
        FUSED: DevErrors(fused_errors, float(sum(fused_errors)), fused_clean_wer),
    }
    assert select_best(errors) is expected

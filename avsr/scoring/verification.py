"""False acceptance, false rejection and equal error rates of verification scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from avsr.base import Floats


@dataclass(frozen=True, eq=False)
class VerificationScores:
    """A trial is accepted if its score is >= the threshold. Rates are in percent."""

    target_scores: Floats
    nontarget_scores: Floats

    def compute_error_rates(self, thresholds: Floats | float) -> tuple[Floats, Floats]:
        """Return the false acceptance and false rejection rates at each of `thresholds`."""
        true_rejection, false_rejection = (
            100 * np.searchsorted(np.sort(scores), np.asarray(thresholds)) / len(scores)
            for scores in (self.nontarget_scores, self.target_scores)
        )
        return np.asarray(100 - true_rejection, float), false_rejection

    @cached_property
    def thresholds(self) -> Floats:
        """One for each point of the ROC curve: midway between scores, and beyond both extremes."""
        scores = np.unique(np.concatenate([self.target_scores, self.nontarget_scores]))
        return np.concatenate([scores[:1] - 1, (scores[1:] + scores[:-1]) / 2, scores[-1:] + 1])

    @property
    def equal_error_threshold(self) -> float:
        """The lowest of `thresholds` at which false rejection >= false acceptance."""
        false_acceptance, false_rejection = self.compute_error_rates(self.thresholds)
        return float(self.thresholds[np.argmax(false_rejection >= false_acceptance)])

    @property
    def equal_error_rate(self) -> float:
        """The rate at which both errors are equal on the linearly interpolated ROC curve."""
        false_acceptance, false_rejection = self.compute_error_rates(self.thresholds)
        return float(np.interp(0, false_rejection - false_acceptance, false_rejection))

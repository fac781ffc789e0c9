"""Scorers that verify a face and its mouth. A frame's confidence is the sigmoid of their sum."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import cv2

from avsr.base import Registrable
from avsr.lips.shape_model import FaceFit

_MID_FACE, _MID_FACE_RADIUS = -0.1j, 0.25  # in face coordinates
_MAX_RED_DEFICIT = 0.1  # relative to the strongest channel; the penalty saturates here


class ConfidenceScorer(Registrable):
    @abstractmethod
    def compute_log_odds(self, fit: FaceFit) -> float:
        """Return this scorer's term of the log odds that `fit` is correct."""


@dataclass(frozen=True)
class FisherDffs(ConfidenceScorer, name="fisher_dffs"):
    """The minimum of the head and lip log odds, from Fisher and DFFS scores (`FitClassifier`)."""

    lip_prior: float = 2.5  # prior log odds that a face's mouth is not occluded

    def compute_log_odds(self, fit: FaceFit) -> float:
        return min(fit.head_log_odds, fit.lip_log_odds + self.lip_prior)


@dataclass(frozen=True)
class SkinTone(ConfidenceScorer, name="skin_tone"):
    """Penalizes faces with less red than green or blue, since all skin tones reflect more red.

    The maximum `penalty` is small by default, so that a clear face is still detected under a color
    cast. Grayscale video is not penalized.
    """

    penalty: float = 2.0

    def compute_log_odds(self, fit: FaceFit) -> float:
        radius = _MID_FACE_RADIUS * abs(fit.pose.axis)
        color = cv2.mean(fit.color_region.crop_around(fit.pose.apply(_MID_FACE), radius).pixels)[:3]
        red_deficit = (max(color) - color[0]) / (max(color) + 1)
        return -self.penalty * min(red_deficit / _MAX_RED_DEFICIT, 1)


def compute_confidence(fit: FaceFit, scorers: Iterable[ConfidenceScorer]) -> float:
    return (1 + math.tanh(sum(scorer.compute_log_odds(fit) for scorer in scorers) / 2)) / 2

"""The identity model, for features that are already log scores."""

from dataclasses import dataclass

from avsr.base import Floats, Ints
from avsr.models.emission import EmissionModel


@dataclass(frozen=True)
class PrecomputedScores(EmissionModel, name="scores"):
    def scores(self, features: Floats, states: Ints | None = None) -> Floats:
        return features if states is None else features[:, states]

"""A clean-speech model applied to linearly enhanced features."""

from dataclasses import dataclass

from avsr.base import Floats, Ints
from avsr.features.transforms import Affine
from avsr.models.emission import EmissionModel


@dataclass(frozen=True, eq=False)
class EnhancedModel(EmissionModel, name="enhanced"):
    transform: Affine
    clean_model: EmissionModel

    def scores(self, features: Floats, states: Ints | None = None) -> Floats:
        return self.clean_model.scores(self.transform(features), states)

"""The interfaces of emission models, for decoding and for EM training."""

from abc import abstractmethod

from avsr.base import Floats, Ints, Registrable, UserError


class EmissionModel(Registrable):
    @property
    def max_reversal_ratio(self) -> float:
        """The reversal ratio above which this model's input is not speech that it knows."""
        return 0.9

    @abstractmethod
    def scores(self, features: Floats, states: Ints | None = None) -> Floats:
        """Return (frames, pdfs) float32 log scores of the pdf ids in `states`, or of all pdfs."""


class Estimable(EmissionModel):
    """A model that EM can train. Its sufficient statistics are summed over shards."""

    def started(self, features: Floats, states: int) -> "Estimable":
        """Initialize a model of `states` pdfs from sample `features`. Only `em` needs this."""
        raise UserError(
            f"`{self.registry_name}` cannot be the `start` of `em`: it has no `started`."
        )

    @abstractmethod
    def statistics(self, features: Floats, states: Ints, weights: Floats) -> Floats:
        """Run the E step: row i of `features` has posterior `weights[i]` for pdf `states[i]`."""

    @abstractmethod
    def updated(self, statistics: Floats) -> "Estimable":
        """Run the M step."""

    def mix_up(self, component_count: int) -> "Estimable":
        """Split toward `component_count` components per pdf, if the model is a mixture."""
        return self

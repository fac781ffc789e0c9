"""The training state after an epoch, as NumPy arrays."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch

from avsr.base import Floats, Storable
from avsr.models.network import ValidationRecord
from avsr.models.tdnn import Tdnn


@dataclass(frozen=True, eq=False)
class Checkpoint(Storable):
    type_tag = "checkpoint"

    digest: str  # of the data and config, which must be unchanged to resume
    epoch_count: int
    curve: tuple[ValidationRecord, ...]
    best_network: Tdnn | None  # selected on the dev set
    module_state: Mapping[str, Floats]
    optimizer_state: tuple[Mapping[str, Floats], ...]  # by parameter

    def restore(self, module: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        module.load_state_dict(_to_tensors(self.module_state))
        state = dict(enumerate(map(_to_tensors, self.optimizer_state)))
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def export_state(
    module: torch.nn.Module, optimizer: torch.optim.Optimizer
) -> tuple[Mapping[str, Floats], tuple[Mapping[str, Floats], ...]]:
    """Return a checkpoint's `module_state` and `optimizer_state`."""
    state = optimizer.state_dict()["state"]
    return _to_arrays(module.state_dict()), tuple(_to_arrays(state[i]) for i in sorted(state))


def _to_arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, Floats]:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def _to_tensors(arrays: Mapping[str, Floats]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}

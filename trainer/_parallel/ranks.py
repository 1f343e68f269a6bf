"""Which rank this is, and making the others start from what rank 0 has."""

from __future__ import annotations

from collections.abc import Mapping

import singe
from singe import Tensor, nn
from singe._ranks import world
from singe.data._seeding import random_state, set_random_state
from singe.trainer._model_state import dense_tensors_of
from singe.trainer._saving.settings import Settings, differences, listing


def get_rank() -> int:
    """This process's number among those that `mpiexec` or `srun` started; 0 on its own."""
    return world().rank


def get_world_size() -> int:
    """How many processes `mpiexec` or `srun` started; 1 for a process on its own."""
    return world().size


def share_random_state() -> None:
    """Give every rank the global generators of rank 0."""
    if world().is_parallel:
        set_random_state(world().from_first("sharing its generators", random_state))


def share_tensors(tensors: Mapping[str, Tensor]) -> None:
    """Give every rank the values of rank 0, a tensor at a time."""
    ranks = world()
    if not ranks.is_parallel:
        return
    with singe.no_grad():
        for name, tensor in tensors.items():
            values = ranks.from_first(f"sharing {name} {tuple(tensor.shape)}", tensor.numpy)
            if ranks.rank:
                tensor.copy_(singe.tensor(values, values.dtype, tensor.device))


def share_trained(model: nn.Module) -> None:
    """Ranks drift apart: batch norms see other samples, and other kernels round in other ways."""
    if world().is_parallel:
        frozen = {each for each in model.parameters() if not each.requires_grad}
        state = dense_tensors_of(model)
        share_tensors({name: tensor for name, tensor in state.items() if tensor not in frozen})


def require_alike(settings: Settings) -> None:
    """Raise on all ranks if any has other settings than rank 0."""
    first = world().from_first("comparing settings", lambda: settings)
    reports = world().gather("comparing settings", listing(differences(settings, first)))
    for rank, found in enumerate(reports):
        if found:
            raise ValueError(
                f"all ranks need the same settings, but from rank 0 to {rank}:\n{found}"
            )

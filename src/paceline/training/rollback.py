"""Keeps a learner's last finite state, and restores it when an update leaves NaN or infinity."""

import copy
from collections.abc import Iterable, Iterator, Mapping

import torch
from torch import Tensor, nn

from paceline.algorithms.base import Trainable
from paceline.nets.flat import Adam

KEEP_SECONDS = 0.05  # of work between copies; a copy after each of SAC's short updates would cost as much as the update


class Rollback:
    def __init__(self, learner: Trainable) -> None:
        optimizers, modules = learner.optimizers.values(), learner.modules.values()
        own = [adam for adam in optimizers if isinstance(adam, Adam)]  # their state is copied in place
        self._optimizers = [optimizer for optimizer in optimizers if not isinstance(optimizer, Adam)]
        covered = {adam.weights.untyped_storage().data_ptr() for adam in own}
        parameters = [parameter.detach() for module in modules for parameter in module.parameters()]
        self._buffers = [buffer for module in modules for buffer in module.buffers()]
        self._tensors = [
            *self._buffers,
            *(tensor for adam in own for tensor in (adam.weights, *adam.state_dict().values())),
            *(tensor for tensor in parameters if tensor.untyped_storage().data_ptr() not in covered),
        ]
        self._kept = [torch.empty_like(tensor) for tensor in self._tensors]
        self._keep()
        self._unkept_seconds = KEEP_SECONDS

    def check(self, updated: bool, seconds: float) -> bool:
        """Call after each `add` or `update`, with the time that it took. Returns False if it had to be undone."""
        moments = [optimizer.state_dict() for optimizer in self._optimizers] if updated else []
        if not _finite([*self._tensors, *_tensors(moments)] if updated else self._buffers):
            torch._foreach_copy_(self._tensors, self._kept)
            for optimizer, state in zip(self._optimizers, self._kept_moments, strict=True):
                optimizer.load_state_dict(copy.deepcopy(state))  # torch.optim would adopt the tensors themselves
            return False
        self._unkept_seconds += seconds
        if updated and self._unkept_seconds >= KEEP_SECONDS:
            self._keep()
            self._unkept_seconds = 0.0
        return True

    def _keep(self) -> None:
        torch._foreach_copy_(self._kept, self._tensors)
        self._kept_moments = [copy.deepcopy(optimizer.state_dict()) for optimizer in self._optimizers]


def is_finite(module: nn.Module) -> bool:
    return _finite([tensor.detach() for tensor in (*module.parameters(), *module.buffers())])


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(part)


def _finite(tensors: Iterable[Tensor]) -> bool:
    sums = [tensor.sum() for tensor in tensors if tensor.is_floating_point()]
    return not sums or bool(torch.stack([total.to(sums[0].device) for total in sums]).isfinite().all())

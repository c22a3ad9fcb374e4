"""Saves and loads a module's tensors under upstream's names and in upstream's shapes.

A module's tensors are stored under their attribute names, unless it has a method `stored()`. That returns `Parts`:
stored names, each with a child module or a view of one of the module's tensors.
"""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import torch
from torch import Tensor, nn

from paceline.core.errors import ResultsError

Parts: TypeAlias = dict[str, nn.Module | Tensor]

VALUE_HEADS = "value_heads.value_heads."
# Facts about a policy that upstream keeps among its weights.
CONSTANTS = (
    "version_number",
    "is_continuous_int_deprecated",
    "continuous_act_size_vector",
    "discrete_act_size_vector",
    "act_size_vector_deprecated",
    "memory_size_vector",
)
REMEDY = (
    "A resumed run needs the sensors, actions and network_settings that it was trained with. To change them and keep "
    "what it has learned, start a new --run-id with --initialize-from."
)

logger = logging.getLogger(__name__)


def every_other(prefix: str, layers: Iterable[nn.Module]) -> Parts:
    """Layers numbered 0, 2, 4...: upstream counts the activations between them too."""
    return {f"{prefix}.{2 * index}": layer for index, layer in enumerate(layers)}


def rows_of(name: str, layer: nn.Linear, start: int, end: int) -> Parts:
    """Some outputs of a layer, stored as a layer of their own."""
    return {f"{name}.weight": layer.weight[start:end], f"{name}.bias": layer.bias[start:end]}


def value_heads(layer: nn.Linear, signals: Sequence[str]) -> Parts:
    """A layer with equally many outputs for each reward signal."""
    parts: Parts = {}
    width = layer.out_features // len(signals)
    for index, signal in enumerate(signals):
        parts |= rows_of(VALUE_HEADS + signal, layer, index * width, (index + 1) * width)
    return parts


def signals_in(tensors: Mapping[str, Tensor]) -> list[str]:
    """The reward signals whose value heads are among the stored tensors."""
    return [found[1] for name in tensors if (found := re.fullmatch(rf"{re.escape(VALUE_HEADS)}(\w+)\.bias", name))]


def parts_of(module: nn.Module) -> Parts:
    if callable(stored := getattr(module, "stored", None)):
        parts: Parts = stored()
    else:
        parts = dict(module.named_children())
        parts.update(module.named_parameters(recurse=False))
        parts.update(module.named_buffers(recurse=False))
    return parts


def _views(module: nn.Module, prefix: str = "") -> dict[str, Tensor]:
    views: dict[str, Tensor] = {}
    for name, part in parts_of(module).items():
        views |= {prefix + name: part.detach()} if isinstance(part, Tensor) else _views(part, f"{prefix}{name}.")
    return views


def to_stored(module: nn.Module) -> dict[str, Tensor]:
    """Copies of the module's tensors, on the CPU."""
    return {
        name: view.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, view in _views(module).items()
    }


def load_stored(module: nn.Module, tensors: Mapping[str, Tensor], where: str, remedy: str = REMEDY) -> None:
    """Copy stored tensors into the module, in place: all of them, or none if one does not fit.

    Only value heads may be missing or left over, so that a run can go on with other reward signals.
    """
    views = {name: view for name, view in _views(module).items() if name not in CONSTANTS}
    for name in [*views, *(name for name in tensors if name not in views and name not in CONSTANTS)]:
        if problem := _mismatch(name, views.get(name), tensors.get(name)):
            raise ResultsError(f"{where}: the tensor {name} {problem}. {remedy}")
    for name, view in views.items():
        if name in tensors:
            view.copy_(tensors[name])
        elif name.endswith(".weight"):
            logger.info("%s has no %s, so that value head starts untrained.", where, name)


def _mismatch(name: str, view: Tensor | None, tensor: object) -> str | None:
    if view is None or tensor is None:
        if VALUE_HEADS in name:
            return None
        return "has no place in this network" if view is None else "is missing"
    if not isinstance(tensor, Tensor):
        return f"is stored as a {type(tensor).__name__}"
    if tensor.shape != view.shape:
        return f"has the shape {list(tensor.shape)}, but this network needs {list(view.shape)}"
    return None

"""Rebuilds the networks of a checkpoint that was trained with another agent, and copies them into a new learner's."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torch import Tensor, nn

from paceline.core.errors import PacelineError, ResultsError
from paceline.core.spec import Sensor, Spec
from paceline.nets.body import Body
from paceline.nets.critic import Critic
from paceline.nets.group_critic import GroupCritic
from paceline.nets.observation_encoder import VECTOR, ObservationEncoder
from paceline.nets.policy import Policy
from paceline.nets.stored import VALUE_HEADS, load_stored, parts_of, signals_in
from paceline.nets.transfer.mapping import Lists, SpecMap, named_like, plain_name
from paceline.nets.transfer.networks import Sample, transfer
from paceline.results.checkpoints.checkpoint_file import Checkpoint
from paceline.results.checkpoints.policies import info_of
from paceline.results.checkpoints.upstream_policy import Tensors, first_width, network_of, sensors_of, with_goals


def old_policy(state: Checkpoint, path: Path, new: Spec, lists: Lists) -> tuple[Policy, bool]:
    """The checkpoint's policy, and whether the sizes of its sensors had to be guessed from the `new` ones."""
    info, tensors = info_of(state, path), state["Policy"]
    config = info.policy.model_copy(update={"value_heads": tuple(signals_in(tensors))})
    if not info.upstream:
        policy = Policy(info.spec, config)
        load_stored(policy, tensors, str(path), "Use another file.")
        return policy, False
    recorded = []
    with contextlib.suppress(ResultsError):
        recorded.append(sensors_of(tensors, path, info.behavior))
    with contextlib.suppress(PacelineError):  # such as a new camera that is too small for the old encoder
        change = first_width(tensors) - ObservationEncoder(new.sensors, info.network).width
        recorded += [*_guesses(new.sensors, change, lists)]
    for shapes in recorded:
        with contextlib.suppress(PacelineError):
            sensors = with_goals(_named(shapes, new.sensors, lists), tensors, info.network.hidden_units, path)
            policy = Policy(replace(info.spec, sensors=sensors), config)
            load_stored(policy, tensors, str(path))
            return policy, shapes != new.sensors and any(sensor in new.sensors for sensor in shapes)
    raise ResultsError(
        f"{path} does not record its sensors, and its weights do not show how they differ from this agent's. "
        f"Put a model of the same run beside it, named {path.with_suffix('.onnx').name}."
    )


def _guesses(sensors: tuple[Sensor, ...], change: int, lists: Lists) -> Iterator[tuple[Sensor, ...]]:
    """What the sensors may have been, if their encoding was wider by `change`. The likeliest come first."""

    def resized(index: int) -> tuple[Sensor, ...]:
        return (*sensors[:index], replace(sensors[index], shape=(sensors[index].size + change,)), *sensors[index + 1 :])

    yield sensors
    vectors = [index for index, each in enumerate(sensors) if len(each.shape) == VECTOR and each.size + change > 0]
    listed = {plain_name(name) for name in lists}
    yield from (resized(index) for index in vectors if plain_name(sensors[index].name) in listed)
    yield from (sensors[:index] + sensors[index + 1 :] for index in reversed(range(len(sensors))))
    yield from (resized(index) for index in vectors if plain_name(sensors[index].name) == "VectorSensor")
    yield from map(resized, reversed(vectors))


def _named(shapes: Sequence[Sensor], new: Sequence[Sensor], lists: Lists) -> list[Sensor]:
    """Name upstream's sensors, apart from those that the setting matches by their input's name, or calls new."""
    pinned = {plain_name(name): items for name, items in lists.items() if isinstance(items, str) or items == ["new"]}
    free = [sensor for sensor in shapes if sensor.name not in pinned.values()]
    named = iter(named_like(free, [sensor for sensor in new if plain_name(sensor.name) not in pinned]))
    return [sensor if sensor.name in pinned.values() else next(named) for sensor in shapes]


@dataclass
class Carried:
    """What became of one of a learner's modules."""

    whole: bool = True  # it computes what it did
    new_signals: bool = False  # but some of its value heads are untrained
    # Critics that could not keep their function, each with the old one, adapted to the new agent, to distil from.
    critics: list[tuple[Critic, Critic]] = field(default_factory=list)


def carry(module: nn.Module, tensors: Tensors, mapping: SpecMap, sample: Sample, result: Carried) -> Carried:
    """Copy what can be kept of stored tensors into any module. One of an unknown kind takes those of equal shape."""
    if isinstance(module, Critic | GroupCritic | Body):
        old = _rebuilt(module, tensors, mapping.old)
        if old is None or not transfer(old, module, mapping, sample):  # type: ignore[type-var]
            result.whole = False
            if isinstance(old, Critic) and isinstance(module, Critic) and old.signals == module.signals:
                grown = _critic_like(module, tensors, mapping.new, module.body.extra, module.outputs)
                result.critics += [(grown, module)] * transfer(old, grown, mapping, sample)
        elif not isinstance(module, Body):
            result.new_signals |= not set(module.signals) <= set(signals_in(tensors))
        return result
    for name, part in parts_of(module).items():
        stored = tensors.get(name)
        if isinstance(part, nn.Module):
            inner = {key.removeprefix(f"{name}."): each for key, each in tensors.items() if key.startswith(f"{name}.")}
            carry(part, inner, mapping, sample, result)
        elif isinstance(stored, Tensor) and stored.shape == part.shape:
            part.detach().copy_(stored)
        else:
            result.whole = False
    return result


def _rebuilt(like: Critic | GroupCritic | Body, tensors: Tensors, spec: Spec) -> Critic | GroupCritic | Body | None:
    """The stored network, which is of the same kind as `like`. Its sizes come from the tensors' shapes."""
    for extra in dict.fromkeys((0, spec.continuous, spec.continuous + spec.choices + 1)):
        with contextlib.suppress(PacelineError, IndexError):
            old: Critic | GroupCritic | Body
            if isinstance(like, Body):
                network = network_of({f"network_body.{name}": each for name, each in tensors.items()}, Path())
                old = Body(spec.sensors, network, extra, like.trunk_name, like.encoder.any_scale)
            elif isinstance(like, Critic):
                outputs = len(tensors[f"{VALUE_HEADS}{signals_in(tensors)[0]}.bias"])
                old = _critic_like(like, tensors, spec, extra, outputs)
            else:
                old = GroupCritic(spec, network_of(tensors, Path()), signals_in(tensors), like.encoder.any_scale)
            load_stored(old, tensors, "")
            return old
    return None


def _critic_like(like: Critic, tensors: Tensors, spec: Spec, actions: int, outputs: int) -> Critic:
    network, body = network_of(tensors, Path()), like.body
    return Critic(spec.sensors, network, signals_in(tensors), actions, outputs, body.trunk_name, body.encoder.any_scale)

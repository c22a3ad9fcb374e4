"""Starts a learner from any checkpoint, so that it acts as the checkpoint's policy did, and says what was changed."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from paceline.algorithms.base import Learner
from paceline.config.settings import BehaviorSettings
from paceline.config.transfer import NEW
from paceline.nets.normalizer import normalizers
from paceline.nets.observation_encoder import ENTITIES
from paceline.nets.policy import Policy
from paceline.nets.stored import load_stored
from paceline.nets.transfer import wording
from paceline.nets.transfer.mapping import Lists, SpecMap, match_specs
from paceline.nets.transfer.networks import Sample, set_new_choices, transfer
from paceline.nets.transfer.normalizers import NewValues, without_constants
from paceline.results.checkpoints.checkpoint_file import Checkpoint, trainer_type_of
from paceline.results.checkpoints.old_critic import old_critic, unfinished_critic
from paceline.results.checkpoints.old_networks import Carried, carry, old_policy
from paceline.training.state import restore
from paceline.training.transfer.catch_up import CatchUp
from paceline.training.transfer.critic_teaching import CriticTeaching, state_value_networks
from paceline.training.transfer.distillation import AnyCritic
from paceline.training.transfer.first_look import FirstLook
from paceline.training.transfer.handover import Handover
from paceline.training.transfer.sample import for_new_agent
from paceline.training.transfer.teaching import Teaching

logger = logging.getLogger(__name__)

# The `holds` and `trials` of `CatchUp`: after a change of the agent, and if a network could not be copied.
SHORT_CATCH_UP, LONG_CATCH_UP = (1, 2), (3, 8)


def initialize(
    name: str,
    learner: Learner,
    settings: BehaviorSettings,
    state: Checkpoint,
    path: Path | None,
    lists: Lists,
    rng: np.random.Generator,
) -> Handover:
    """`path` is None for a state that the behavior had a moment ago, in the same run. Then nothing is logged."""
    policy, ours = learner.policy, state.get("paceline", {})
    old, guessed = old_policy(state, path or Path(name), policy.spec, lists)
    sample, declared = ours.get("observations"), match_specs(old.spec, policy.spec, lists)
    mapping = without_constants(declared, old)
    handover = Handover(name, learner, first_look=FirstLook(name, old, declared, sample))

    same_trainer = trainer_type_of(state) == settings.trainer_type and unfinished_critic(state) is None
    critics, others = _carry_modules(learner, state, same_trainer, mapping, sample)
    critics.new_signals |= not set(policy.config.value_heads) <= set(old.config.value_heads)
    if not transfer(old, policy, mapping, sample):
        handover.teacher = _teacher(old, policy, mapping, sample)
    if policy.value_head is not None:
        critics.whole &= old.value_head is not None and handover.teacher is None and unfinished_critic(state) is None
    if (mapping.choices == NEW).any():
        handover.choices = mapping.choices
        if sample:
            seen = [
                torch.from_numpy(each).to(handover.policy.head.bias.device) for each in for_new_agent(sample, mapping)
            ]
            set_new_choices(handover.policy, mapping.choices, handover.policy.body(seen)[0].detach())
    for_critics = None
    if handover.teacher is not None or not critics.whole:
        teaching_rng = rng.spawn(1)[0]
        if critics.critics:
            for_critics = CriticTeaching(learner, critics.critics, teaching_rng)
        elif not critics.whole:
            values = old_critic(state, old, handover.policy, mapping, sample)
            for_critics = _from_state_values(learner, values, teaching_rng)
        if for_critics or handover.teacher is not None:
            handover.teacher = handover.policy
            handover.teaching = Teaching(handover.teacher, policy, for_critics, settings.max_steps, teaching_rng)

    continued = {index for index, normalizer in normalizers(policy) if normalizer.count > 1}
    added = {index: np.flatnonzero(mapping.sensors[index].values == NEW).tolist() for index in continued}
    handover.new_values = NewValues(policy, added) if any(added.values()) else None
    same_agent = declared.same_sensors and declared.same_actions
    copied = critics.whole and not critics.new_signals and handover.teacher is None
    if changed := not (same_agent and copied and _size(old) == _size(policy)):
        handover.catch_up = CatchUp(policy, *(SHORT_CATCH_UP if copied else LONG_CATCH_UP))
        learner.take_over(ours.get("counters", {}) if same_trainer else {})
        if not for_critics and (not same_trainer or ours.get("policy_only")):
            learner.start_new_critic()

    lines = [*_agent_lines(declared, old, sample, guessed), *_constant_lines(declared, mapping)]
    if changed:
        lines += _network_lines(old, handover, critics, others)
    if lines and path:
        heading = f"{name} is initialized from {path}, with changes to fit this agent and these settings:"
        logger.warning("%s", "\n  ".join([heading, *lines]))
    return handover


def resume(
    name: str,
    learner: Learner,
    settings: BehaviorSettings,
    state: Checkpoint,
    path: Path,
    folder: Path | None,
    rng: np.random.Generator,
) -> tuple[Handover, int]:
    """Go on from a checkpoint of the same agent and network. Returns the step too."""
    ours = state.get("paceline", {})
    section = ours.get("transfer", {})
    if section.get("teaching"):
        old = old_policy(state, path, learner.policy.spec, {})[0]
        load_stored(Policy(learner.policy.spec, old.config), state["Policy"], str(path))  # refuses another agent
        handover, step = initialize(name, learner, settings, state, None, {}, rng), int(ours["step"])
        learner.load(folder, ours["counters"], step)
        return handover, step
    handover, step = Handover(name, learner), restore(learner, settings.trainer_type, state, path, folder)
    if ours.get("policy_only"):
        handover.catch_up = CatchUp(learner.policy, *LONG_CATCH_UP)
        learner.take_over({})
        learner.start_new_critic()
    elif "catch_up" in section:
        holds, trials = section["catch_up"]
        handover.catch_up = CatchUp(learner.policy, max(holds, 1), trials)
    if "new_values" in section:
        handover.new_values = NewValues.resumed(learner.policy, section["new_values"])
    return handover, step


def _carry_modules(
    learner: Learner, state: Checkpoint, same_trainer: bool, mapping: SpecMap, sample: Sample
) -> tuple[Carried, list[str]]:
    """Returns what became of the critics, and the other modules that could not be kept whole."""
    critics, others = Carried(), []
    for key, module in learner.modules.items():
        if module is learner.policy:
            continue
        if key.startswith("Module:"):  # a reward signal's, whichever trainer it served
            if key in state and not carry(module, state[key], mapping, sample, Carried()).whole:
                others.append(key.removeprefix("Module:"))
        elif key in state and (same_trainer or not key.startswith("Optimizer:")):
            carry(module, state[key], mapping, sample, critics)
        else:
            critics.whole = False
    return critics, others


def _from_state_values(learner: Learner, old: AnyCritic | None, rng: np.random.Generator) -> CriticTeaching | None:
    students = state_value_networks(learner)
    if old is None or not any(set(old.signals) & set(each.signals) for each in students):
        return None
    return CriticTeaching(learner, [(old, each) for each in students], rng, state_values=old)


def _teacher(old: Policy, student: Policy, mapping: SpecMap, sample: Sample) -> Policy:
    """The old network, for the new agent."""
    buffers = [index for index, sensor in enumerate(mapping.new.sensors) if len(sensor.shape) == ENTITIES]
    ignored = [index for index in buffers if mapping.sensors[index].source not in old.body.encoder.entities]
    changes = {"goal_conditioning_type": "none"} if old.body.hyper is None else {}
    cameras = any(len(sensor.shape) > ENTITIES for sensor in old.spec.sensors)
    changes |= {} if cameras else {"vis_encode_type": student.network.vis_encode_type}  # it suits the new images
    config = {
        "network": old.network.model_copy(update=changes),
        "ignored_buffers": tuple(ignored) if ignored != buffers else (),
    }
    teacher = Policy(mapping.new, old.config.model_copy(update=config))
    transfer(old, teacher, mapping, sample)
    return teacher


def _size(policy: Policy) -> int:
    return sum(parameter.numel() for parameter in policy.body.parameters())


def _agent_lines(mapping: SpecMap, old: Policy, sample: Sample, guessed: bool) -> list[str]:
    if mapping.same_sensors and mapping.same_actions:
        return []
    known = set(range(len(old.spec.sensors)) if sample else dict(normalizers(old)))
    dropped = list(wording.dropped_inputs(mapping))
    lines = [
        *_line("Kept", wording.kept(mapping)),
        *_line("Added, with no influence at first", wording.added_inputs(mapping)),
        *_line("Added, rare or near zero at first", wording.added_actions(mapping)),
        *_line("Dropped, and replaced by their mean effect", (text for at, text in dropped if at in known)),
        *_line(
            "Dropped, and taken to have been 0 (an image grey), since the checkpoint has no mean for them",
            (text for at, text in dropped if at not in known),
        ),
        *_line("Dropped", wording.dropped_actions(mapping)),
    ]
    if guessed:
        lines.append("The checkpoint has only the total size of its sensors, so which of them changed is a guess.")
    return [*lines, "Positions count from 0. If these are the wrong ones, set paceline.transfer."]


def _constant_lines(declared: SpecMap, mapping: SpecMap) -> list[str]:
    constants = (
        text
        for sensor, before, after in zip(mapping.new.sensors, declared.sensors, mapping.sensors, strict=True)
        for text in wording.some_of(sensor, np.flatnonzero(before.values != after.values))
    )
    return _line("Constant in the old run, so treated as new, with no influence at first", constants)


def _network_lines(old: Policy, handover: Handover, critics: Carried, others: list[str]) -> list[str]:
    lines = []
    if handover.policy is not handover.learner.policy:
        lines.append(
            "The new network cannot take the old weights, so the old policy plays first and is distilled into it."
        )
    elif (
        old.body.width != handover.policy.body.width or old.network.hidden_units != handover.policy.network.hidden_units
    ):
        lines.append("The layers are wider now, and the new units have no influence at first.")
    critic = (
        "is carried over"
        if critics.whole
        else "is distilled"
        if handover.teaching and handover.teaching.critics
        else "must be learned anew"
    )
    lines.append(f"The critic {critic}. The policy's updates are damped until it has caught up.")
    return lines + _line("Learned anew, at least in part", others)


def _line(label: str, items: Iterable[str]) -> list[str]:
    return [f"{label}: {text}."] if (text := "; ".join(items)) else []

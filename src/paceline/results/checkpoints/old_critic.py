"""Finds the state values in a checkpoint of any trainer, for a critic that cannot take the old one's weights."""

import contextlib
from pathlib import Path

from paceline.core.errors import PacelineError
from paceline.core.spec import Spec
from paceline.nets.critic import Critic, shared_critic
from paceline.nets.group_critic import GroupCritic
from paceline.nets.policy import Policy
from paceline.nets.stored import load_stored, signals_in, to_stored
from paceline.nets.transfer.mapping import SpecMap
from paceline.nets.transfer.networks import Sample, transfer
from paceline.results.checkpoints.checkpoint_file import Checkpoint
from paceline.results.checkpoints.upstream_policy import Tensors, network_of

STATE_VALUE_KEYS = "Optimizer:critic", "Optimizer:value_network"


def unfinished_critic(state: Checkpoint) -> Tensors | None:
    """The old critic in a checkpoint that was written before it had been distilled."""
    tensors: Tensors | None = state.get("paceline", {}).get("transfer", {}).get("critic")
    return tensors


def old_critic(
    state: Checkpoint, old: Policy, adapted: Policy, mapping: SpecMap, sample: Sample
) -> Critic | GroupCritic | None:
    """The critic of the policy `old`, for the agent of `adapted`. Its values are in the units of the rewards."""
    tensors, scales = unfinished_critic(state), {}
    if tensors is None and old.value_head is not None:
        tensors = to_stored(shared_critic(old))
    elif tensors is None:
        tensors = next((state[key] for key in STATE_VALUE_KEYS if key in state), {})
        scales = state.get("paceline", {}).get("counters", {}).get("return_scales", {})
    with contextlib.suppress(PacelineError):  # there is none, or it is a plugin's own
        was, critic = _like(tensors, mapping.old, old), _like(tensors, mapping.new, adapted)
        load_stored(was, tensors, "")
        for index, signal in enumerate(was.signals):
            mean, deviation = scales.get(signal, (0, 1))
            was.head.weight.detach()[index].mul_(deviation)
            was.head.bias.detach()[index].mul_(deviation).add_(mean)
        if was.signals and transfer(was, critic, mapping, sample):  # type: ignore[type-var]
            return critic
    return None


def _like(tensors: Tensors, spec: Spec, policy: Policy) -> Critic | GroupCritic:
    """An untrained critic of the stored kind and sizes, which reads the sensors as `policy` does."""
    reading = policy.network.model_dump(include={"vis_encode_type", "goal_conditioning_type"})
    network, config = network_of(tensors, Path()).model_copy(update=reading), policy.config
    critic: Critic | GroupCritic
    if any(".self_attn." in name for name in tensors):
        critic = GroupCritic(spec, network, signals_in(tensors), config.any_scale)
    else:
        critic = Critic(spec.sensors, network, signals_in(tensors), trunk=config.trunk, any_scale=config.any_scale)
    (critic if isinstance(critic, GroupCritic) else critic.body).encoder.entities = policy.body.encoder.entities
    return critic

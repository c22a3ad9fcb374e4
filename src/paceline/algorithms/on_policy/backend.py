"""Chooses how PPO's and POCA's networks are run: by the fused kernels where they apply, and otherwise by PyTorch."""

from dataclasses import dataclass
from functools import partial

from paceline.algorithms.common.device_memory import DeviceMemory
from paceline.algorithms.common.fused_network import FusedNetwork, can_fuse
from paceline.algorithms.on_policy import fused_ppo
from paceline.algorithms.on_policy.buffer import Estimate
from paceline.algorithms.on_policy.estimates import Estimator
from paceline.algorithms.on_policy.ppo import policy_loss
from paceline.algorithms.on_policy.rollout import UpdateFn, ValueEstimator, gradient_steps
from paceline.config.behavior import BehaviorSettings
from paceline.nets.critic import Critic
from paceline.nets.flat import Adam
from paceline.nets.group_critic import GroupCritic
from paceline.nets.policy import Policy


@dataclass
class Backend:
    optimizers: dict[str, Adam]
    estimate: Estimate
    actor: UpdateFn
    critic: UpdateFn | None = None  # None for a shared critic, which the actor's update trains too
    fused: tuple[FusedNetwork, FusedNetwork] | None = None  # the actor and the critic, unless PyTorch runs them


def make_backend(
    settings: BehaviorSettings, policy: Policy, estimator: ValueEstimator, kernels: bool, device_memory: DeviceMemory
) -> Backend:
    """Without `kernels`, PyTorch does everything."""
    module, length = estimator.network, settings.network_settings.sequence_length
    estimate = partial(Estimator, estimator, len(settings.reward_signals), length, device_memory)
    actor = Adam(policy.parameters())
    if module is policy:
        return Backend({"policy": actor}, estimate(), gradient_steps(estimator.loss, actor, device_memory))
    critic = Adam(module.parameters())
    optimizers = {"policy": actor, "critic": critic}
    if kernels and can_fuse(policy) and isinstance(module, Critic | GroupCritic) and can_fuse(module):
        networks = FusedNetwork(policy, actor, bfloat16=True), FusedNetwork(module, critic, bfloat16=True)
        update = fused_ppo.critic_update(policy, networks[1], critic, estimator.grouped)
        return Backend(
            optimizers, estimate(networks[1]), fused_ppo.actor_update(policy, networks[0], actor), update, networks
        )
    update = gradient_steps(partial(fused_ppo.head_loss if kernels else policy_loss, policy), actor, device_memory)
    return Backend(optimizers, estimate(), update, gradient_steps(estimator.loss, critic, device_memory))

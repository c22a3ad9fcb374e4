"""Gives SAC critics that agree with a policy which was trained by another algorithm.

A new Q network knows nothing of the actions that a skilled policy never takes, and its errors there would lead the
policy astray. So Q is first fitted to fall with an action's distance from the policy's. Play then corrects it.
"""

from collections.abc import Callable
from threading import Event

import torch
from torch import Tensor

from paceline.algorithms.common.batch import Batch, gather
from paceline.algorithms.off_policy.sac_losses import Minibatches, SACNetworks

GRADIENT_STEPS, LEARNING_RATE = 500, 3e-3
PENALTY = 0.3  # of a typical return, for a distance of 1 in each continuous action, or for a choice never made
SAMPLED_MINIBATCHES = 4  # for the mean of V
WIDEST_NOISE = 1.0  # around the policy's continuous actions, in the game's units


def fit_to_policy(nets: SACNetworks, draw: Callable[[int], Minibatches], has_values: bool, stop: Event) -> None:
    """`draw` samples that many minibatches from the replay buffer.

    V starts from the mean return, and Q falls from V. With `has_values`, V is trained already and keeps its differences
    between states. Its mean may be that of another gamma, and Q's slow rise from there would lead the policy astray.
    """
    minibatches = draw(GRADIENT_STEPS)
    valid, length = torch.from_numpy(minibatches.valid).flatten(1), minibatches.rows.shape[2]
    rewards, discounts = minibatches.rewards.cpu()[valid], torch.from_numpy(minibatches.discounts)[valid]
    horizon = 1 / (1 - discounts.mean(0)).clamp(min=1e-3)
    value, size = ((each.mean(0) * horizon).to(nets.device) for each in (rewards, rewards.abs()))  # [signals]
    if has_values:
        first = gather(minibatches.tape, minibatches.rows[:SAMPLED_MINIBATCHES].reshape(-1, length), nets.device)
        known = nets.value(first.observations, None, None, length)[0].detach()[..., 0]
        size = torch.maximum(size, known.std(0))
        for critic in nets.value, nets.target:
            critic.head.bias.detach().add_(value - known.mean(0))
    unit = PENALTY * size.clamp(min=1e-12)

    adam = torch.optim.Adam([weights for q in nets.q for weights in q.parameters()], LEARNING_RATE)
    for step, rows in enumerate(minibatches.rows):
        if stop.is_set():
            break
        batch = gather(minibatches.tape, rows, nets.device)
        actions, distances = _tried_actions(nets, batch)
        wanted = -distances[:, None]
        if has_values:
            values = nets.value(batch.observations, None, None, batch.length)[0].detach()
            wanted = wanted + (values - value[:, None]) / unit[:, None]
        adam.zero_grad()
        for q in nets.q:
            (q(batch.observations, actions, None, batch.length)[0] - wanted).square().mean().backward()
        adam.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / GRADIENT_STEPS)
        adam.step()
    adam.zero_grad()

    for critic in nets.q if has_values else (*nets.q, nets.value, nets.target):
        weight, bias = critic.head.weight.detach().view(len(value), -1), critic.head.bias.detach().view(len(value), -1)
        factor = unit[:, None] * (critic in nets.q)
        weight.mul_(factor)
        bias.mul_(factor).add_(value[:, None])


@torch.no_grad()
def _tried_actions(nets: SACNetworks, batch: Batch) -> tuple[Tensor, Tensor]:
    """Continuous actions around the policy's, and the distance for each of Q's outputs: [rows, choices or 1]."""
    distribution, _ = nets.policy(batch.observations, batch.forbidden, batch.memory, batch.length)
    own = distribution.mean.tanh()
    actions = (own + torch.randn_like(own) * own.new_empty(len(own), 1).uniform_(0, WIDEST_NOISE)).clamp(-1, 1)
    distance = (actions - own).square().sum(1, keepdim=True) / max(1, own.shape[1])
    unlikely = [1 - (logits - logits.amax(1, keepdim=True)).exp() for logits in distribution.logits]
    return actions, distance + torch.cat(unlikely, 1) if unlikely else distance

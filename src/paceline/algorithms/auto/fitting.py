"""The gradient steps of one update of `auto`, for the actor and for the critic. The two share nothing."""

from dataclasses import dataclass
from threading import Event

import numpy as np

from paceline.algorithms.auto import anchors, rules
from paceline.algorithms.auto.fused_steps import in_one_kernel
from paceline.algorithms.auto.networks import Network
from paceline.algorithms.auto.window import Window
from paceline.algorithms.common.batch import to_device
from paceline.core.steps import Array
from paceline.fused.auto import Taken, log_probabilities, policy_gradient
from paceline.fused.auto_steps import Loss
from paceline.fused.ppo import CRITIC
from paceline.nets.fused_layers import offset

_NO_TARGETS = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class Objective:
    """What the actor's steps maximise. The first two arrays have a row for each of the window's."""

    proximal: Array  # log-probabilities under the policy at the update's start
    advantages: Array
    sigma_betas: Array  # the weight of each continuous action's entropy
    choice_beta: float  # and of each branch's


def log_probs_of(actor: Network, window: Window) -> Array:
    """[n]: the log-probability of each step's whole action under the present policy."""
    policy, steps, log_probs = actor.policy, window.steps, np.zeros(len(window.tape), np.float32)
    heads, log_sigma = actor.evaluate(window, window.tape.memory, False)[steps], policy.log_sigma.numpy(force=True)
    probs = np.empty((len(steps), policy.spec.choices), np.float32)
    log_probs[steps] = log_probabilities(heads, log_sigma, _taken(policy.spec.branches, window), steps, probs)
    return log_probs


def minibatches(window: Window, minibatch: int, reuse: int, rng: np.random.Generator) -> Array:
    """Indices [gradient steps, sequences] into the window's sequences, drawn in shuffled passes."""
    count, size = len(window.sequences[0]), min(minibatch, len(window.steps))
    each = max(1, round(size * count / len(window.steps)))
    wanted = max(1, round(reuse * len(window.new_steps) / size))
    order = np.concatenate([rng.permutation(count) for _ in range(-(-wanted * each // count))])
    return order[: wanted * each].reshape(wanted, each)


def fit_actor(actor: Network, window: Window, objective: Objective, order: Array, rate: float, stop: Event) -> Array:
    """Returns [steps, 2]: each step's objective and its divergence from the proximal policy."""
    policy = actor.policy
    log_sigma, taken, results = policy.log_sigma, _taken(policy.spec.branches, window), []
    sigma_gradient = actor.optimizer.gradient[log_sigma.storage_offset() :][: len(log_sigma)]
    actor.anchor(window, anchors.policy_link(policy.spec, log_sigma.numpy(force=True)), anchors.ACTOR_WEIGHT)
    terms = objective.proximal, objective.advantages, rules.CLIP, objective.sigma_betas, objective.choice_beta
    loss = Loss(offset(log_sigma), _NO_TARGETS, taken, *terms)
    if (fused := in_one_kernel(actor, window, loss, order, np.full(len(order), rate, np.float32), stop)) is not None:
        return fused
    for rows, valid in zip(*(part[order] for part in window.sequences), strict=True):
        if stop.is_set():
            break
        head = actor.forward(window, window.tape.memory, rows, valid)
        delta, for_sigma = np.empty_like(head), np.empty(len(log_sigma), np.float32)
        results.append(policy_gradient(head, log_sigma.numpy(force=True), taken, rows[valid], *terms, delta, for_sigma))
        actor.backward(delta)
        sigma_gradient.copy_(to_device(for_sigma, log_sigma.device))
        actor.optimizer.step(rate)
    return np.array(results)


@np.errstate(all="ignore")  # the rollback reports values that are not finite
def fit_critic(critic: Network, window: Window, targets: Array, order: Array, stop: Event) -> float:
    """Returns the mean squared error. The rate falls to 0, so the values that the next update reads carry no jitter."""
    total, rates = 0.0, (rules.CRITIC_RATE * (1 - (np.arange(len(order)) + 0.5) / len(order))).astype(np.float32)
    critic.anchor(window, anchors.value_link(targets.shape[1]), anchors.CRITIC_WEIGHT)
    nothing = np.empty(0, np.float32)
    loss = Loss(CRITIC, targets, _taken((), window), nothing, nothing, 0.0, nothing, 0.0)
    if (fused := in_one_kernel(critic, window, loss, order, rates, stop)) is not None:
        return float(fused[:, 0].sum()) / len(order)
    for rate, rows, valid in zip(rates.tolist(), *(part[order] for part in window.sequences), strict=True):
        if stop.is_set():
            break
        errors = critic.forward(window, window.critic_memory, rows, valid) - targets[rows[valid]]
        critic.backward(errors / len(errors))
        critic.optimizer.step(rate)
        total += float(np.vdot(errors, errors)) / errors.size
    return total / len(order)


def _taken(branches: tuple[int, ...], window: Window) -> Taken:
    tape = window.tape
    return Taken(np.array(branches, np.int64), tape.forbidden, tape.continuous, tape.discrete)

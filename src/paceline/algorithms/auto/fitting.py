"""The gradient steps of one update of `auto`, for the actor and for the critic. The two share nothing."""

from dataclasses import dataclass
from threading import Event

import numpy as np

from paceline.algorithms.auto import anchors, rules
from paceline.algorithms.auto.networks import Network
from paceline.algorithms.auto.window import Window
from paceline.algorithms.common.batch import to_device
from paceline.core.steps import Array
from paceline.fused.auto import Taken, log_probabilities, policy_gradient
from paceline.nets.policy import Policy


@dataclass(frozen=True)
class Objective:
    """What the actor's steps maximise. The first two arrays have a row for each of the window's."""

    proximal: Array  # log-probabilities under the policy at the update's start
    advantages: Array
    sigma_betas: Array  # the weight of each continuous action's entropy
    choice_beta: float  # and of each branch's


def log_probs_of(actor: Network, policy: Policy, window: Window) -> Array:
    """[n]: the log-probability of each step's whole action under the present policy."""
    steps, log_probs = window.steps, np.zeros(len(window.tape), np.float32)
    heads, log_sigma = actor.evaluate(window, window.tape.memory, False)[steps], policy.log_sigma.numpy(force=True)
    probs = np.empty((len(steps), policy.spec.choices), np.float32)
    log_probs[steps] = log_probabilities(heads, log_sigma, _taken(policy, window), steps, probs)
    return log_probs


def minibatches(window: Window, minibatch: int, reuse: int, rng: np.random.Generator) -> Array:
    """Indices [gradient steps, sequences] into the window's sequences, drawn in shuffled passes."""
    count, size = len(window.sequences[0]), min(minibatch, len(window.steps))
    each = max(1, round(size * count / len(window.steps)))
    wanted = max(1, round(reuse * len(window.new_steps) / size))
    order = np.concatenate([rng.permutation(count) for _ in range(-(-wanted * each // count))])
    return order[: wanted * each].reshape(wanted, each)


def fit_actor(
    actor: Network, policy: Policy, window: Window, objective: Objective, order: Array, rate: float, stop: Event
) -> list[tuple[float, float]]:
    """Returns each step's objective and its divergence from the proximal policy."""
    log_sigma, taken, results = policy.log_sigma, _taken(policy, window), []
    sigma_gradient = actor.optimizer.gradient[log_sigma.storage_offset() :][: len(log_sigma)]
    actor.anchor(window, anchors.policy_link(policy.spec, log_sigma.numpy(force=True)), anchors.ACTOR_WEIGHT)
    terms = objective.proximal, objective.advantages, rules.CLIP, objective.sigma_betas, objective.choice_beta
    for rows, valid in zip(*(part[order] for part in window.sequences), strict=True):
        if stop.is_set():
            break
        head = actor.forward(window, window.tape.memory, rows, valid)
        delta, for_sigma = np.empty_like(head), np.empty(len(log_sigma), np.float32)
        results.append(policy_gradient(head, log_sigma.numpy(force=True), taken, rows[valid], *terms, delta, for_sigma))
        actor.backward(delta)
        sigma_gradient.copy_(to_device(for_sigma, log_sigma.device))
        actor.optimizer.step(rate)
    return results


@np.errstate(all="ignore")  # the rollback reports values that are not finite
def fit_critic(critic: Network, window: Window, targets: Array, order: Array, stop: Event) -> float:
    """Returns the mean squared error. The rate falls to 0, so the values that the next update reads carry no jitter."""
    total = 0.0
    critic.anchor(window, np.asarray, anchors.CRITIC_WEIGHT)
    for index, (rows, valid) in enumerate(zip(*(part[order] for part in window.sequences), strict=True)):
        if stop.is_set():
            break
        errors = critic.forward(window, window.critic_memory, rows, valid) - targets[rows[valid]]
        critic.backward(errors / len(errors))
        critic.optimizer.step(rules.CRITIC_RATE * (1 - (index + 0.5) / len(order)))
        total += float(np.vdot(errors, errors)) / errors.size
    return total / len(order)


def _taken(policy: Policy, window: Window) -> Taken:
    tape = window.tape
    return Taken(np.array(policy.spec.branches, np.int64), tape.forbidden, tape.continuous, tape.discrete)

"""The learner of `auto`: PPO over a sliding window of recent steps, with settings that follow the data.

An update evaluates both networks on the window, corrects the returns for the policy's change since each step was
played, and then takes gradient steps. The ratio is clipped against the policy at the update's start, and not against
the one that played (Hilton et al., 2022). docs/auto.md gives each rule's reason.
"""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import torch

from paceline.algorithms.auto import rules
from paceline.algorithms.auto.anchors import Anchors
from paceline.algorithms.auto.fitting import Objective, fit_actor, fit_critic, log_probs_of, minibatches
from paceline.algorithms.auto.influence import Influence
from paceline.algorithms.auto.narrowing import Narrowing, needed_inputs
from paceline.algorithms.auto.networks import Network
from paceline.algorithms.auto.targets import AdvantageScale, Discounting, ReturnScale, returns_of, share_of
from paceline.algorithms.auto.window import Part, Window, latest
from paceline.algorithms.base import DataSchedule, Learner, LearnerContext, register
from paceline.algorithms.common.batch import update_normalizers_from
from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.rewards.signals import EpisodeSums, Extrinsic
from paceline.config.auto import AutoSettings
from paceline.config.fields import NO_STEP_LIMIT, is_auto
from paceline.core.steps import DONE, LEFT, Array
from paceline.experience.tape import Tape, joined
from paceline.fused.auto import MAX_LOG_RATIO
from paceline.nets.critic import Critic
from paceline.nets.group_critic import GroupCritic
from paceline.nets.normalizer import ranges_cover
from paceline.nets.policy import Policy

MAX_LOG_WEIGHT = 0.7  # importance weights are cut off at about 2
SKILLED_RATE = 3e-5  # the first learning rate of a policy from another trainer
CLONING_STEPS = 2048  # between two passes over the demonstrations
SIGNAL_MINIBATCH = 128


class AutoLearner(Learner):
    def __init__(self, context: LearnerContext) -> None:
        settings, options = context.settings, context.settings.hyperparameters
        assert isinstance(options, AutoSettings)
        self._options, self._rng, self._horizon = options, context.rng, settings.time_horizon
        self._grouped, self._device_memory = settings.group_credit, context.device_memory
        self.policy, critic = _make_policy(context), _make_critic(context, self._grouped)
        self._critic_module = critic
        self._memory_size = critic.memory_size if isinstance(critic, GroupCritic) else critic.body.memory_size
        threads = max(1, context.spare_cores // 2)
        self._actor, self._critic = Network(self.policy, threads), Network(critic, threads)
        self._narrowings = Narrowing(self._actor), Narrowing(self._critic)
        self._second_thread = (
            ThreadPoolExecutor(1, "critic", torch.set_num_threads, (1,)) if context.cores > 1 else None
        )
        self._actor.optimizer.rates_of(self.policy.head.weight)[: context.spec.continuous] = rules.MEAN_RATE
        self._signals, self._cloning = context.make_rewards(), context.make_cloning(self.policy)

        self.fused = self._actor.fused
        self.modules = {"Policy": self.policy, "Optimizer:critic": critic}
        self.optimizers = {"actor": self._actor.optimizer, "critic": self._critic.optimizer}
        register(self, *self._signals, self._cloning)

        self._scales = {signal.name: ReturnScale() for signal in self._signals}
        self._only_extrinsic = list(self._scales) == ["extrinsic"]
        self._rate, self._seen, self._sums = float(options.learning_rate), rules.Experience(), EpisodeSums()
        self._advantage_scale, self._cloned_at = AdvantageScale(), -CLONING_STEPS
        self._influence = Influence(context.spec)
        anchored = not (self.policy.network.memory or rules.has_large_image(context.spec))
        self._anchors = Anchors(context.spec, context.rng.spawn(1)[0]) if anchored else None
        self.discard()
        self._replan(0)

    def add(self, chunk: Tape, metrics: Metrics) -> None:
        self._chunks.append(chunk)

    def discard(self) -> None:
        self._chunks: list[Tape] = []
        self._parts: list[Part] = []

    def update(self, step: int, metrics: Metrics, stop: Event) -> None:
        if not self._chunks:
            return
        self._parts = latest([*self._parts, self._new_part(metrics)], self._plan.window_steps)
        anchors, inputs = self._anchors.sample() if self._anchors else (), needed_inputs(self._actor, self._critic)
        window, tape = Window(self._parts, self.policy.network.sequence_length, anchors, inputs), self._parts[-1].tape
        if not self._is_paused():
            with (
                self._narrowings[0].to(inputs) as actor,
                self._narrowings[1].to(inputs) as critic,
                self._device_memory.holding(window.tape.observations) as window.tape.observations,
            ):
                self._learn(actor, critic, window, metrics, stop)
        new = self._rng.permutation(tape.steps)
        for rows in np.array_split(new, max(1, min(len(new) // SIGNAL_MINIBATCH, 16))):
            for signal in () if stop.is_set() else self._signals:
                signal.update(tape, rows, metrics)
        if self._cloning and step - self._cloned_at >= CLONING_STEPS:
            self._cloning.update(step, metrics, stop)
            self._cloned_at = step
        metrics.updates += not stop.is_set()
        self._replan(step)

    def take_over(self, counters: dict[str, Any]) -> None:
        self._restore(counters)
        if not counters:
            self._rate = rules.given_or(self._options.learning_rate, SKILLED_RATE)

    def start_from_values(self, values: Array) -> None:
        for index, name in enumerate(self._scales):
            self._scales[name] = scale = ReturnScale(0.0, float(values[:, index].any()))
            scale.follow(values[:, index], 1.0, self._critic_module.head, index)

    def counters(self) -> dict[str, Any]:
        scales = {name: [scale.mean, scale.deviation] for name, scale in self._scales.items()}
        return {"learning_rate": self._rate, "return_scales": scales, "experience": dataclasses.asdict(self._seen)}

    def load(self, folder: Path | None, counters: dict[str, Any], step: int) -> None:
        self._restore(counters)
        self._replan(step)

    def _restore(self, counters: dict[str, Any]) -> None:
        if counters:
            self._rate = rules.given_or(self._options.learning_rate, counters["learning_rate"])
            self._scales = {name: ReturnScale(*counters["return_scales"].get(name, ())) for name in self._scales}
            self._seen = rules.Experience(**counters["experience"])

    def _replan(self, step: int) -> None:
        self._plan = rules.plan(self._options, self.policy.spec, step, self._seen, bool(self._memory_size))
        steps = self._plan.update_steps
        self.schedule = DataSchedule(self._horizon, steps, steps - 1, cut_steps=NO_STEP_LIMIT, max_lag=1)

    def _is_paused(self) -> bool:
        return self._only_extrinsic and self._seen.is_quiet(self._plan.window_steps)

    def _new_part(self, metrics: Metrics) -> Part:
        tape, self._chunks = joined(self._chunks), []
        steps, rewards = tape.steps, np.zeros((len(tape), len(self._signals)), np.float32)
        lull = self._seen.add(tape, (tape.rewards + tape.group_rewards)[tape.next[steps]])
        settled = self._is_paused() or (lull and self._only_extrinsic)  # new statistics would change the policy too
        if not (settled and ranges_cover(self.policy, tape.observations)):
            update_normalizers_from(tape, self.policy, self._critic_module)
        for index, signal in enumerate(self._signals):
            signal.add(tape)
            rewards[steps, index] = signal.rewards(tape, steps).cpu().numpy()
            self._sums.add(signal.name, tape, rewards[steps, index], metrics)
        self._influence.add(tape, self._seen.done > 0)
        if self._anchors:
            self._anchors.add(tape)
        return Part(tape, rewards, np.zeros((len(tape), self._memory_size), np.float32), len(steps))

    def _learn(self, actor: Network, critic: Network, window: Window, metrics: Metrics, stop: Event) -> None:
        proximal = log_probs_of(actor, window)
        ratios = np.exp(np.clip(proximal - window.tape.log_probs.sum(axis=1), -MAX_LOG_RATIO, MAX_LOG_WEIGHT))
        targets, advantages = self._targets(critic, window, ratios, metrics)
        window.keep_memories()
        advantages, variance = self._advantage_scale.standardize(advantages, ratios, window)

        for_actor, for_critic = (
            minibatches(window, self._plan.minibatch, each, self._rng) for each in self._plan.reuse
        )
        critic_job = partial(fit_critic, critic, window, np.tile(targets, 1 + self._grouped), for_critic, stop)
        running = self._second_thread and self._second_thread.submit(critic_job)
        try:
            if variance:
                objective = Objective(proximal, advantages, *self._betas())
                self._improve_policy(actor, window, objective, for_actor, variance, metrics, stop)
        finally:
            loss = running.result() if running else critic_job()
        metrics.add({"Losses/Value Loss": loss, "Policy/Learning Rate": self._rate})
        metrics.gradient_steps += len(for_critic)
        metrics.samples += int(window.sequences[1][for_critic].sum())

    def _betas(self) -> tuple[Array, float]:
        """The entropy's weight for each continuous action, and for the branches."""
        betas, given = rules.sigma_betas(self.policy.spec, self.policy.log_sigma.numpy(force=True)), self._options.beta
        return (betas, rules.CHOICE_BETA) if is_auto(given) else (np.full_like(betas, given), float(given))

    def _targets(self, critic: Network, window: Window, ratios: Array, metrics: Metrics) -> tuple[Array, Array]:
        """The critic's targets [n, signals], in its own units, and the advantages [n] of all signals together."""
        outputs, endings = critic.evaluate(window, window.critic_memory, True), window.tape.endings
        terminal = (endings == DONE) | ((endings == LEFT) & (not self._grouped))  # a group's value outlasts a member
        gamma, lambd = rules.IMMEDIATE if self._influence.immediate else rules.discounting(self.policy.spec, self._seen)
        count, lambd = len(self._signals), rules.given_or(self._options.lambd, lambd)
        targets, advantages = np.empty((len(endings), count), np.float32), np.zeros(len(endings), np.float32)
        for index, signal in enumerate(self._signals):
            scale, ends = self._scales[signal.name], terminal & (not signal.ignores_done)
            values, baselines = scale.restored(outputs[:, index]), scale.restored(outputs[:, index - count])
            how = Discounting(rules.given_or(signal.gamma, gamma), lambd, ends)
            target, returns = returns_of(window, index, values, ratios, how)
            scale.follow(target[window.steps], share_of(window), critic.module.head, index)
            targets[:, index] = scale.scaled(target)
            metrics.add({f"Policy/{signal.name.capitalize()} Value Estimate": float(values[window.new_steps].mean())})
            if not isinstance(signal, Extrinsic):
                advantages += returns - baselines
                continue
            metrics.add({"Policy/Gamma": how.gamma})
            if self._seen.events and not self._seen.is_quiet(self._plan.window_steps):
                advantages += (returns - baselines) * np.float32(abs(signal.strength) / (scale.deviation or 1))
        return targets, advantages

    def _improve_policy(
        self,
        actor: Network,
        window: Window,
        objective: Objective,
        order: Array,
        variance: float,
        metrics: Metrics,
        stop: Event,
    ) -> None:
        """`variance` is that of the advantages. It scales the divergence that the learning rate aims for."""
        adapts = is_auto(self._options.learning_rate)
        if adapts:
            actor.optimizer.rates_of(actor.policy.log_sigma).fill_(rules.SIGMA_RATE / self._rate)
        results = fit_actor(actor, window, objective, order, self._rate, stop)
        if len(results) < 2:  # the first step is taken at the proximal policy itself, so it measures no divergence
            return
        gain, divergence = np.mean(results[-max(1, len(results) // 4) :], axis=0).tolist()
        metrics.add({"Losses/Policy Loss": abs(gain), "Policy/KL Divergence": divergence})
        if adapts and divergence > 0:
            target = min(self._plan.divergence * len(window.new_steps), rules.MAX_DIVERGENCE) * variance
            self._rate = rules.next_learning_rate(self._rate, divergence, target)


def _make_policy(context: LearnerContext) -> Policy:
    policy = context.make_policy()
    policy.log_sigma.data.fill_(rules.initial_log_sigma(context.spec))
    policy.head.weight.data *= 0.1  # so that the first actions hardly depend on the observation
    return policy


def _make_critic(context: LearnerContext, grouped: bool) -> Critic | GroupCritic:
    config, signals = context.settings.policy, list(context.settings.reward_signals)
    network = config.network.model_copy(update={"hidden_units": max(config.network.hidden_units, rules.CRITIC_WIDTH)})
    if grouped:
        return GroupCritic(context.spec, config.network, signals, config.any_scale).to(context.device)
    critic = Critic(context.spec.sensors, network, signals, trunk=config.trunk, any_scale=config.any_scale)
    return critic.to(context.device)

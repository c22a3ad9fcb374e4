"""The actor and the critic of `auto`, each with its optimiser, whichever backend runs them."""

import numpy as np
from torch import nn

from paceline.algorithms.auto.anchors import Penalty
from paceline.algorithms.auto.window import Window
from paceline.algorithms.common.fused_network import BLOCK, FusedNetwork, Module, can_fuse
from paceline.algorithms.common.torch_network import TorchNetwork
from paceline.core.steps import Array
from paceline.experience.tape import NO_ROW
from paceline.fused import auto_steps
from paceline.fused.auto import Link, linked
from paceline.inference.fused_view import FusedBody, concatenated
from paceline.nets.group_critic import GroupCritic
from paceline.nets.policy import Policy
from paceline.nets.soap import Soap


class Network:
    def __init__(self, module: Module, threads: int, unrotated: nn.Linear | None = None) -> None:
        self.module, self.threads = module, threads
        self.optimizer, self.fused = Soap(module, unrotated), can_fuse(module)
        self.passes = (
            FusedNetwork(module, self.optimizer, threads, bfloat16=True)
            if self.fused
            else TorchNetwork(module, self.optimizer)
        )
        self._takes_anchors = not isinstance(module, GroupCritic)  # it would need their groupmates
        self.penalty: Penalty | None = None

    @property
    def policy(self) -> Policy:
        """The module, if this is the actor."""
        assert isinstance(self.module, Policy)
        return self.module

    def anchor(self, window: Window, link: Link, weight: float) -> None:
        """Call before an update's gradient steps. They then hold the outputs at the window's anchors in place."""
        self.penalty = None
        if self._takes_anchors and len(window.anchors):
            self.penalty = Penalty(link, weight, linked(link, self._outputs(window, window.anchors)))

    def forward(self, window: Window, memory: Array, rows: Array, valid: Array) -> Array:
        """The outputs for `rows[valid]`. `memory` has a row for each of the window's."""
        if self.penalty:
            together = np.concatenate([rows[:, 0], window.anchors[self.penalty.advance()]])
            outputs = self.passes.forward(window.tape, together)[0]
            self._at_anchors = outputs[len(rows) :]
            return outputs[: len(rows)]
        if not memory.size:
            return self.passes.forward(window.tape, rows)[0]
        return self.passes.forward(window.tape, rows, valid, memory[rows[:, 0]])[0]

    def backward(self, gradient: Array) -> None:
        """Given the loss's gradient for the outputs of the last `forward`."""
        extra = [self.penalty.gradient(self._at_anchors)] if self.penalty else []
        self.passes.backward(np.concatenate([gradient, *extra]))

    def evaluate(self, window: Window, memory: Array, with_last_rows: bool) -> Array:
        """The outputs [n, width] at the window's steps. The memory is carried through each episode, and rewritten."""
        tape = window.tape
        results, rest = [], window.last_rows if with_last_rows else window.last_rows[:0]
        if memory.size:
            rows, valid = window.sequences
            for wave in window.waves:
                outputs, after = self.passes.evaluate(tape, rows[wave], valid[wave], memory[rows[wave, 0]])
                assert after is not None
                ends = rows[wave, -1] + 1
                memory[ends] = after
                linked = window.resumed[ends] != NO_ROW
                memory[window.resumed[ends[linked]]] = after[linked]
                results.append((rows[wave][valid[wave]], outputs))
        else:
            rest = np.concatenate([window.steps, rest])
        if len(rest):
            outputs = (
                self.passes.evaluate(tape, rest, None, memory[rest])[0] if memory.size else self._outputs(window, rest)
            )
            results.append((rest, outputs))
        whole = np.zeros((len(tape), results[0][1].shape[1]), np.float32)
        for at, outputs in results:
            whole[at] = outputs
        return whole

    def lone_body(self, rows: int) -> FusedBody | None:
        return self.passes.lone_body(rows) if isinstance(self.passes, FusedNetwork) else None

    def _outputs(self, window: Window, rows: Array) -> Array:
        """For a network without memory."""
        if (body := self.lone_body(BLOCK * self.threads)) is None:
            return self.passes.evaluate(window.tape, rows)[0]
        inputs, outputs = (
            np.empty((BLOCK, body.encoder.width), np.float32),
            np.empty((len(rows), body.width), np.float32),
        )
        observations, rows = concatenated(window.tape.observations), rows.astype(np.int64)
        auto_steps.evaluate(body.dense.stack(BLOCK), body.encoder.scaling(), observations, rows, inputs, outputs)
        return outputs

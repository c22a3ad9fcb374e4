"""Chooses actions for any trainer, from a copy of the policy that snapshots refresh."""

import copy
from dataclasses import dataclass

import numpy as np
import torch

from paceline.core.steps import ASKING, Actions, Array, Decisions, Steps
from paceline.fused.bfloat16.support import has_bfloat16
from paceline.fused.choice import choose
from paceline.inference.fused_view import FusedBody, is_fused, joined
from paceline.inference.onnx_policy import OnnxPolicy
from paceline.nets.flat import flatten
from paceline.nets.fused_layers import FlatParameters
from paceline.nets.policy import Policy

CPU = torch.device("cpu")
NOISE_ROWS = 1024  # drawn at a time
BLOCK = 256  # agents in one pass of the fused kernels, which bounds their memory
FEW_AGENTS = 128  # in one pass of ONNX Runtime; with more, PyTorch is as quick
ONNX_PAYBACK = 16  # passes with one snapshot, after which an ONNX Runtime session has saved its own set-up time
_ROWS, _SINGLE_STEPS = np.arange(BLOCK, dtype=np.int64), np.ones(BLOCK, np.int64)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A copy of a policy's state."""

    weights: Array  # its parameters, flat
    buffers: tuple[Array, ...]  # its normalisers


def snapshot_of(policy: Policy) -> Snapshot:
    weights = torch.cat([parameter.detach().reshape(-1) for parameter in policy.parameters()])
    return Snapshot(weights.cpu().numpy(), tuple(buffer.cpu().numpy().copy() for buffer in policy.buffers()))


class Actor:
    def __init__(
        self,
        policy: Policy,
        rng: np.random.Generator,
        device: torch.device = CPU,
        deterministic: bool = False,
        bfloat16: bool = False,
    ) -> None:
        self.policy = policy = copy.deepcopy(policy).to(device).requires_grad_(False)
        self._device, self._rng = device, rng
        self._weights, self._buffers = flatten(policy.parameters()), list(policy.buffers())
        self._fused: FusedBody | None = None
        if is_fused(policy.body, device):
            weights = self._weights.numpy()  # the gradient is never written, so it takes no memory
            flat = FlatParameters(weights, np.empty_like(weights), bfloat16=bfloat16 and has_bfloat16())
            self._fused = FusedBody(policy.body, policy.head, flat)
        self._branches = np.array(policy.spec.branches, np.int64)
        self._modes = policy.squash, deterministic or policy.network.deterministic
        self._noise: Array = np.empty((0, policy.spec.continuous + len(policy.spec.branches)), np.float32)
        # PyTorch generates a hypernetwork's weights once for each distinct goal, and the graph once for each agent.
        self._may_use_onnx = device.type == "cpu" and policy.body.hyper is None
        self._passes = 0  # with the present snapshot
        self.load(snapshot_of(policy))

    def load(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        for target, source in zip((self._weights, *self._buffers), (snapshot.weights, *snapshot.buffers), strict=True):
            target.copy_(torch.from_numpy(source))
        self._log_sigma = np.empty(0, np.float32) if self.policy.squash else self.policy.log_sigma.cpu().numpy()
        self._onnx: OnnxPolicy | None = None
        self._onnx_after, self._passes = 0 if self._passes >= ONNX_PAYBACK else ONNX_PAYBACK, 0
        if self._fused:
            self._fused.refresh()

    def prefer_onnx(self) -> None:
        """Open the ONNX Runtime session at the next pass, without waiting to see whether the snapshot lasts."""
        self._onnx_after = 0

    def decide(self, steps: Steps, memory: Array | None) -> Decisions:
        """One pass for all asking agents. `memory` is theirs, if the policy has any."""
        observations, forbidden, count = steps.observations, steps.forbidden, steps.asking
        if count < len(steps.keys):
            asking = steps.endings == ASKING
            observations, forbidden = [values[asking] for values in observations], forbidden[asking]
        head, memory = self.head(observations, memory)
        if len(self._noise) < count:
            self._noise = self._rng.standard_normal((max(count, NOISE_ROWS), self._noise.shape[1]), np.float32)
        noise, self._noise = self._noise[:count], self._noise[count:]
        samples, continuous, discrete, log_probs, entropy = choose(
            head, self._log_sigma, forbidden, self._branches, noise, *self._modes
        )
        return Decisions(Actions(continuous, discrete), samples, log_probs, entropy, memory)

    def head(self, observations: list[Array], memory: Array | None) -> tuple[Array, Array | None]:
        """The outputs of the policy's head, and the next memory, from the quickest backend that can run it."""
        if self._fused:
            return _fused_head(self._fused, observations, memory)
        self._passes += 1
        if self._may_use_onnx and self._passes > self._onnx_after and len(observations[0]) <= FEW_AGENTS:
            self._onnx = self._onnx or OnnxPolicy(self.policy)
            return self._onnx(observations, memory)
        with torch.inference_mode():
            tensors = [torch.from_numpy(values).to(self._device) for values in observations]
            state = None if memory is None else torch.from_numpy(memory).to(self._device)
            encoding, state = self.policy.body(tensors, None, state)
            return self.policy.head(encoding).cpu().numpy(), None if state is None else state.cpu().numpy()


def _fused_head(body: FusedBody, observations: list[Array], memory: Array | None) -> tuple[Array, Array | None]:
    count = len(observations[0])
    if count <= BLOCK:
        head, memory = body.forward(observations, _ROWS[:count], _SINGLE_STEPS[:count], memory)
        return head.copy(), memory
    blocks = [slice(first, first + BLOCK) for first in range(0, count, BLOCK)]
    results = [
        _fused_head(body, [values[block] for values in observations], None if memory is None else memory[block])
        for block in blocks
    ]
    return joined(results)

"""Runs the gradient steps of `fitting` through one kernel, where that can."""

from threading import Event

import numpy as np

from paceline.algorithms.auto.anchors import IN_MINIBATCH, IN_UPDATE
from paceline.algorithms.auto.networks import Network
from paceline.algorithms.auto.window import Window
from paceline.core.steps import Array
from paceline.fused.auto_steps import Anchoring, Loss, take_steps
from paceline.inference.fused_view import concatenated

SLICE_SAMPLES = 16_384  # between two checks of the stop flag


def in_one_kernel(
    network: Network, window: Window, loss: Loss, order: Array, rates: Array, stop: Event
) -> Array | None:
    """Returns `take_steps`' results for the steps that were taken, or None if the network does not suit it."""
    penalty, optimizer = network.penalty, network.optimizer
    if penalty is None or (body := network.lone_body(order.shape[1] + IN_MINIBATCH)) is None:
        return None
    rows = window.sequences[0][order, 0]
    anchors = np.arange(len(rows) * IN_MINIBATCH).reshape(len(rows), -1) % IN_UPDATE
    rows, held = np.hstack([rows, window.anchors[anchors]], dtype=np.int64), penalty.held[anchors]
    inputs = body.dense.stack(rows.shape[1]), body.encoder.scaling(), concatenated(window.tape.observations), loss
    results, done = np.zeros((len(rows), 2), np.float32), 0
    while done < len(rows) and not stop.is_set():
        state, measures = optimizer.plain_steps(min(len(rows) - done - 1, SLICE_SAMPLES // rows.shape[1]))
        steps = slice(done, done := done + len(measures) + 1)
        anchoring = Anchoring(penalty.link, penalty.weight / IN_MINIBATCH, held[steps].reshape(-1, held.shape[2]))
        take_steps(state, *inputs, anchoring, rows[steps], rates[steps], measures, results[steps])
        optimizer.step(float(rates[done - 1]))
    return results[:done]

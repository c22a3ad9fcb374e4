"""Lists the kernels that a run needs, as tasks for `core.compilation`. Any other is compiled on first use."""

from paceline.config.settings import BehaviorSettings, RunSettings
from paceline.core.compilation import Task
from paceline.core.spec import Spec
from paceline.fused.bfloat16.support import LEAST_WEIGHTS, has_bfloat16
from paceline.fused.paired_convolution import FILTERS


def for_settings(settings: RunSettings, local: bool) -> list[Task]:
    """What is known before the game has started. With `local`, this process serves the players."""
    learning = not settings.checkpoint_settings.inference
    behaviors = list(settings.all_behaviors) or [BehaviorSettings()]
    networks = _in("fused.dense", "pack_weights", "forward", *["backward"] * learning)
    steps = _in("fused.dense", "normalize") + _in("fused.choice", "choose")
    recording = _in("experience.recorder", "warm_up") * local
    if any(behavior.network_settings.memory for behavior in behaviors):
        networks += _in("fused.lstm", "unroll", *["unroll_back"] * learning)
        recording += _in("experience.recorder", "warm_up_memory") * local
    wire = (_in("wire.decode", "warm_up") + _in("wire.encode", "warm_up")) * local
    if not learning:
        return [networks, wire, steps, recording]
    steps = _in("fused.dense", "activation_backward") + _in("fused.product", "transposed_product") + steps
    for behavior in behaviors:
        algorithm = behavior.algorithm
        steps += algorithm.kernels
        networks += algorithm.recurrent_update if behavior.network_settings.memory else algorithm.dense_update
    # `backward` and the updates, which come last in the longest task, call the kernels of the second task.
    return [networks, _in("fused.adam", "adam_step") + steps, wire, recording, _in("diagnostics.tracking", "warm_up")]


def for_sensors(spec: Spec, settings: BehaviorSettings, learning: bool) -> list[Task]:
    """What only the game can tell: whether there are images to convolve, and whether the layers are large."""
    network, tasks = settings.network_settings, list[Task]()
    entities = any(len(sensor.shape) == 2 for sensor in spec.sensors)  # then PyTorch runs the network, in float32
    rounds = learning and settings.algorithm.bfloat16 and has_bfloat16() and not entities
    images = any(len(sensor.shape) == 3 for sensor in spec.sensors)
    large = False
    if images and network.vis_encode_type not in ("resnet", "fully_connected"):
        large = rounds and network.vis_encode_type != "match3"
        module = "fused.bfloat16.convolution" if large else "fused.convolution"
        tasks += [_in(module, "weight_gradient", "image_gradient")] * learning
        layout = _in("fused.convolution", "transpose_each", "reorder", *["collect"] * learning)
        tasks += [_in(module, "convolve") + layout]
        if not large:
            tasks += [_in("fused.wide", "forward", *["backward"] * learning)]
        if not large and network.vis_encode_type == "simple" and FILTERS == 16:
            tasks.insert(0, _in("fused.paired_convolution", "convolve", *["weight_gradient"] * learning))
    inputs = sum(sensor.size for sensor in spec.sensors) + network.hidden_units * (network.num_layers - 1)
    if large or (rounds and network.normalize and inputs * network.hidden_units >= LEAST_WEIGHTS):
        tasks.insert(0, _in("fused.bfloat16.dense", "backward", "forward", "pack_weights"))
    return tasks


def _in(module: str, *functions: str) -> list[str]:
    return [f"paceline.{module}:{function}" for function in functions]

"""Running graphs in ONNX Runtime, on one thread."""

import onnxruntime

from paceline.nets.onnx_format import Message


def open_session(model: Message, optimized: bool) -> onnxruntime.InferenceSession:
    """Unless `optimized`, every node runs as it was written."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3  # it warns on each call about the fixed batch that some of upstream's outputs state
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])

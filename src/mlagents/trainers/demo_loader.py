"""Reads and writes `.demo` files as protobuf messages."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

from mlagents_envs.base_env import BehaviorSpec
from mlagents_envs.rpc_utils import behavior_spec_from_proto
from paceline.core.errors import ConfigError
from paceline.core.paths import PathLike
from paceline.experience.demo_file import HEADER_BYTES, demo_files, read_recording


def get_demo_files(path: PathLike) -> list[str]:
    """The file itself, or the `.demo` files in the folder."""
    if not Path(path).exists():
        raise FileNotFoundError(f"The demonstration file or directory {path} does not exist.")
    if Path(path).is_file() and Path(path).suffix.lower() != ".demo":
        raise ValueError(f"{path} is not a '.demo' file.")
    try:
        return [str(file) for file in demo_files(Path(path))]
    except ConfigError as error:
        raise ValueError(str(error)) from None


def load_demonstration(file_path: PathLike) -> tuple[BehaviorSpec, list[Any], int]:
    """The spec, the AgentInfoActionPairProtos of a file or of a folder's files, and their count."""
    try:
        recordings = [read_recording(Path(file)) for file in get_demo_files(file_path)]
    except ConfigError as error:
        raise RuntimeError(str(error)) from None
    pairs = [pair for recording in recordings for pair in recording.records]
    return behavior_spec_from_proto(recordings[0].brain, pairs[0].agent_info), pairs, len(pairs)


def write_delimited(f: BinaryIO, message: Any) -> None:
    from paceline.wire.encode import field_head  # loads Numba, which reading does not need

    data = message.SerializeToString()
    f.write(field_head(1, len(data))[1:] + data)  # the length, without a field's tag


def write_demo(
    demo_path: PathLike, meta_data_proto: Any, brain_param_proto: Any, agent_info_protos: Iterable[Any]
) -> None:
    with Path(demo_path).open("wb") as file:
        write_delimited(file, meta_data_proto)
        if file.tell() > HEADER_BYTES:
            raise ValueError(f"The metadata has room for {HEADER_BYTES} bytes. Shorten its demonstration_name.")
        file.seek(HEADER_BYTES)
        for message in (brain_param_proto, *agent_info_protos):
            write_delimited(file, message)

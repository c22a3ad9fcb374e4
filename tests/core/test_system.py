import os
import signal

import psutil
import pytest
from launching import linux, posix, write_tree

from paceline.core import limits, system

MIB = 1 << 20
GROUPS = {
    "version 2, limited by a parent": {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/cpu.max": "50000 100000\n",
        "sys/fs/cgroup/job/memory.max": f"{100 * MIB}\n",
        "sys/fs/cgroup/job/memory.current": f"{90 * MIB}\n",
        "sys/fs/cgroup/job/memory.stat": f"anon 5\nactive_file {10 * MIB}\ninactive_file {20 * MIB}\n",
        "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        "sys/fs/cgroup/job/step/memory.current": "1\n",
    },
    "version 1, in a container that sees its group at the root": {
        "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{100 * MIB}\n",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{90 * MIB}\n",
        "sys/fs/cgroup/memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {30 * MIB}\n",
    },
}


@pytest.mark.parametrize("files", GROUPS.values(), ids=GROUPS)
def test_limits_of_a_container(tmp_path, files):
    write_tree(tmp_path, files)
    assert limits.cores(tmp_path) == 1
    assert limits.memory_limit(tmp_path) == 100 * MIB
    assert limits.memory_available(tmp_path) == 40 * MIB


def test_with_no_container_the_machine_is_the_limit(tmp_path):
    assert limits.memory_limit(tmp_path) == psutil.virtual_memory().total


@linux
def test_cores_follow_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert limits.cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_the_cache_folder_can_be_chosen(monkeypatch, tmp_path):
    monkeypatch.setenv("PACELINE_CACHE", str(tmp_path))
    assert system.cache_folder() == tmp_path


@posix
@pytest.mark.parametrize(("hangup", "expected"), [(signal.SIG_DFL, "INT TERM HUP"), (signal.SIG_IGN, "INT TERM")])
def test_stop_signals_are_routed_and_restored_and_nohup_holds(hangup, expected):
    original, caught = signal.signal(signal.SIGHUP, hangup), []
    interrupt = signal.getsignal(signal.SIGINT)
    try:
        with system.stop_signals(caught.append):
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.raise_signal(number)
        assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGHUP)) == (interrupt, hangup)
    finally:
        signal.signal(signal.SIGHUP, original)
    assert [number.name[3:] for number in caught] == expected.split()

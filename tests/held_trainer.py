"""A stand-in trainer that stays half way for as long as a file exists, and notes what it was given at each start."""

import json
import re
import signal
import sys
import time
from pathlib import Path

from made_up_runs import write_run


def train(board, config, *flags):
    """Its reward is its learning rate, and at 0.1 it does not wait. `board` is a folder that all nodes see."""
    text, options = Path(config).read_text(), dict(flag[2:].partition("=")[::2] for flag in flags)
    rate, results, build, demos = (
        re.search(rf'{key}"?: "?([^\n",]*)', text)[1]
        for key in ("learning_rate", "results_dir", "env_path", "demo_path")
    )
    folder, rewards = Path(results, options["run-id"]), [float(rate)] * 10
    start = {
        "build": build,
        "files": {
            path.name: (path.stat().st_size, path.stat().st_mode & 0o100)
            for path in Path(build.removesuffix("a.x86_64")).iterdir()
        },
        "demos": [path.name for path in Path(demos).iterdir()],
        "resumed": (folder / "saved").exists(),
    }
    signal.signal(signal.SIGTERM, lambda *_: ((folder / "saved").touch(), sys.exit()))
    write_run(folder, rewards[:5], final=False)
    (folder / "configuration.yaml").write_text(text)
    with Path(board, "starts").open("a") as starts:
        print(json.dumps(start), file=starts)
    print("Half way.", flush=True)
    while Path(board, "hold").exists() and float(rate) != 0.1:
        time.sleep(0.05)
    write_run(folder, rewards)
    (folder / "configuration.yaml").write_text(text)


if __name__ == "__main__":
    train(*sys.argv[1:])

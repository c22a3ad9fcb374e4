"""Starts `paceline watch` as a child process, beside a run or in a notebook."""

import html
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from paceline.core.children import Child
from paceline.core.errors import PacelineError
from paceline.core.files import writing
from paceline.core.paths import PathLike, user_path

START_SECONDS = 60.0
CLOSE_SECONDS = 4.0
FRAME_STYLE = "width: 100%; height: 800px; border: 0"
COLAB_FRAME = """<iframe id="paceline-{port}" title="Paceline" style="{style}"></iframe>
<script>
google.colab.kernel.proxyPort({port}, {{cache: false}}).then((address) => {{
  document.getElementById("paceline-{port}").src = new URL({query}, address);
}});
</script>"""

_open: list["Page"] = []  # a page that nothing refers to would lose the pipe that keeps its process alive


class Page:
    """A page that is being served. It ends at `close`, or with this process."""

    def __init__(self, results: Path, flags: Sequence[str] = ()) -> None:
        with writing(results):
            results.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "paceline", "watch", *flags, "--", str(results)]
        with tempfile.TemporaryFile("a+b") as output:  # appending, since the child shares the file's position
            self._child, deadline = Child(command, os.environ, output), time.monotonic() + START_SECONDS
            found, printed = None, ""
            while not found:
                ended = self._child.wait(0.05) is not None or time.monotonic() > deadline
                output.seek(0)
                found = re.search(r"The page is at (\S+)\s", printed := output.read().decode(errors="replace"))
                if ended:
                    self._child.stop()
                    reason = printed.strip().rpartition("\n")[2].removeprefix("[ERROR] ")
                    raise PacelineError(f"The page did not start. {reason}")
        self.url = found[1]
        _open.append(self)

    def close(self) -> None:
        if self in _open:
            _open.remove(self)
            self._child.ask_to_stop()
            self._child.wait(CLOSE_SECONDS)
            self._child.stop()

    def __repr__(self) -> str:
        return f"Page({self.url!r})"

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        if not _in_colab():
            return f'<iframe src="{html.escape(self.url)}" title="Paceline" style="{FRAME_STYLE}"></iframe>'
        address = urlsplit(self.url)
        return COLAB_FRAME.format(port=address.port, style=FRAME_STYLE, query=json.dumps(f"?{address.query}"))


def watch(results_dir: PathLike = "results", *, port: int = 0) -> Page:
    """Serve the page of `paceline watch` from a process of its own. As a cell's last value, it shows in a notebook."""
    # Colab's proxy, which admits only the notebook's user, asks under host names that change.
    return Page(user_path(os.fspath(results_dir)), [f"--port={port}", *(["--allow-host=*"] if _in_colab() else [])])


def _in_colab() -> bool:
    return "google.colab" in sys.modules

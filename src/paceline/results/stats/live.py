"""The view of a run in a terminal. A thread draws it twice a second; the training loop never calls it."""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from paceline.config.fields import NO_STEP_LIMIT
from paceline.results.stats.progress import BehaviorProgress, Progress

if TYPE_CHECKING:
    from rich.text import Text

_RATE_SECONDS = 20.0  # rates are measured over this long, which spans a few updates
_SHARES = {"game": "green", "acting": "cyan", "learning": "magenta"}


@dataclass(frozen=True)
class _Glyphs:
    full: str
    empty: str
    levels: str


_BLOCKS = _Glyphs("\u2501", "\u2500", "\u2581\u2582\u2583\u2584\u2585\u2586\u2587\u2588")
_ASCII = _Glyphs("#", "-", "_.-~=*#")


@contextlib.contextmanager
def live_view(read: Callable[[], Progress]) -> Iterator[None]:
    """`read` is called from another thread. What is printed meanwhile scrolls by above the view."""
    if sys.stdout is None or getattr(sys.stdout, "closed", False) or not sys.stdout.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(soft_wrap=True, highlight=False)  # the terminal wraps long lines, so paths can be copied whole
    view = View(plain=console.legacy_windows or console.options.ascii_only)
    live = Live(
        console=console,
        get_renderable=lambda: view.draw(read(), time.monotonic(), console.width),
        refresh_per_second=2,
        transient=True,
        redirect_stderr=sys.stderr is not None and sys.stderr.isatty(),
    )
    live.start()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # the terminal hung up, and the run must still be saved
            live.stop()


class View:
    def __init__(self, plain: bool) -> None:
        self._glyphs = _ASCII if plain else _BLOCKS
        self._plain = plain
        self._past: deque[tuple[float, Progress]] = deque()

    def draw(self, progress: Progress, now: float, width: int) -> "Text":
        from rich.text import Text

        if not progress.behaviors:
            return Text("Waiting for the game...", "dim")
        if not self._past or now - self._past[-1][0] > 0.25:
            self._past.append((now, progress))
        while len(self._past) > 2 and now - self._past[0][0] > _RATE_SECONDS:
            self._past.popleft()
        then, earlier = self._past[0]
        steps = {behavior.name: behavior.step for behavior in earlier.behaviors}
        span = max(now - then, 0.25)
        lines: list[list[tuple[str, str]]] = [[]]
        for behavior in progress.behaviors:
            rate = (behavior.step - steps.get(behavior.name, behavior.step)) / span
            lines += self._behavior(behavior, rate, min(max(width - 62, 8), 50))
        lines.append(_speed((progress.decisions - earlier.decisions) / span, progress.seconds))
        texts = [Text.assemble(*line) for line in lines]
        for text in texts:
            text.truncate(width - 1, overflow="crop")
        return Text("\n").join(texts)

    def _behavior(self, behavior: BehaviorProgress, rate: float, cells: int) -> list[list[tuple[str, str]]]:
        done = min(behavior.step / max(behavior.max_steps, 1), 1.0)
        full = int(done * cells)
        left = f"  {_duration((behavior.max_steps - behavior.step) / rate)} left" if rate > 0 and done < 1 else ""
        name = behavior.name if behavior.name.isprintable() and not self._plain else ascii(behavior.name)[1:-1]
        bar = [(self._glyphs.full * full, "green"), (self._glyphs.empty * (cells - full), "dim")]
        count = f" {int(done * 100):3}%  {behavior.step:,} of {behavior.max_steps:,}{left}"
        if behavior.max_steps >= NO_STEP_LIMIT:
            bar, count = [], f"{behavior.step:,}, until the score stops rising"
        return [[(name, "bold")], [("  steps  ", "dim"), *bar, (count, "")], self._trend(behavior.rewards, cells)]

    def _trend(self, rewards: Sequence[float], cells: int) -> list[tuple[str, str]]:
        values = np.array(rewards, dtype=np.float64)
        values = values[np.isfinite(values)]
        if not len(values):
            return [("  reward no summary yet", "dim")]
        means = np.array([part.mean() for part in np.array_split(values, min(len(values), cells))])
        heights = (means - means.min()) / (np.ptp(means) or 1.0) * (len(self._glyphs.levels) - 1)
        line = "".join(self._glyphs.levels[round(height)] for height in heights.tolist())
        return [("  reward ", "dim"), (line.ljust(cells), "cyan"), (f" {values[-1]:.3f}  best {values.max():.3f}", "")]


def _speed(rate: float, seconds: Mapping[str, float]) -> list[tuple[str, str]]:
    total = sum(seconds.values()) or 1.0
    shares = [(f"  {name} {seconds.get(name, 0.0) / total:.0%}", style) for name, style in _SHARES.items()]
    if (saving := seconds.get("saving", 0.0) / total) >= 0.05:
        shares.append((f"  saving {saving:.0%}", "red"))
    return [(f"{rate:,.0f} decisions/s", "bold"), ("   time:", "dim"), *shares]


def _duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours} h {minute:02} min" if hours else f"{minute} min {second:02} s" if minute else f"{second} s"

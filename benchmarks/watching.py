"""What it costs to watch a run, with the diagnostics or on the page.

    python benchmarks/watching.py diagnostics [CASE...]   their share of a run of the yardstick's `ball` and `walker`
    python benchmarks/watching.py page [--no-browser]     the rate of `ball --cost-us 100` while Chromium shows it
    python benchmarks/watching.py opening                 how soon Chromium shows 200 runs, or 20,000 summaries

Two runs differ by more than these costs, so each is measured within one run. The diagnostics are timed where the loop
calls them, and the browser is frozen and thawed in turn. It needs an idle Linux machine, Chromium and ../shared.
"""

import argparse
import contextlib
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import psutil
from race import ROOT, SHARED

import paceline

TURNS, TURN_SECONDS = 36, 3.0  # with the page running, and as many with it frozen
OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


def race_command(trainer, case, folder, *options):
    words = [SHARED / "yardstick/race", shlex.join([sys.executable, *trainer]), case, "--keep", folder, *options]
    return list(map(str, words))


def timed_trainer(words):
    """Train, and print the seconds that the loop spent in the diagnostics."""
    from paceline.cli.main import main as command_line
    from paceline.training.diagnosis import Diagnosis

    spent = []

    def timed(method):
        def call(*arguments):
            began = time.perf_counter()
            method(*arguments)
            spent.append(time.perf_counter() - began)

        return call

    Diagnosis.on_chunk, Diagnosis.preview = timed(Diagnosis.on_chunk), timed(Diagnosis.preview)
    try:
        command_line(["train", *words])
    finally:
        print("Seconds in the diagnostics:", sum(spent))


def diagnostics(cases):
    for case in cases or ("ball", "walker"):
        with tempfile.TemporaryDirectory() as folder:
            run = json.loads(subprocess.check_output(race_command([__file__, "trainer"], case, folder)))
            seconds = float(re.search(r"in the diagnostics: (\S+)", Path(folder, "trainer.log").read_text())[1])
        each, rate = seconds / run["decisions"], run["decisions_per_s"]
        print(f"{case}: {rate:,} decisions a second. The diagnostics take {1e6 * each:.2f} µs, or {each * rate:.1%}.")


@contextlib.contextmanager
def browser_page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE.split()).new_page()


@contextlib.contextmanager
def in_chromium(url):
    """Yields a function that starts a turn, with the page running or frozen."""
    with browser_page() as page:
        page.goto(url)
        page.locator(".meters").first.scroll_into_view_if_needed()
        browser = [one for one in psutil.Process().children(recursive=True) if "chrom" in one.name()]
        yield lambda watched: [process.resume() if watched else process.suspend() for process in browser]


@contextlib.contextmanager
def by_requests(url):
    """The same for a browser on another machine. A watched turn asks for more than the page does in that time."""
    base, token = re.match(r"(.*/)\?token=([\w-]+)", url).groups()
    cursors = {}

    def ask(path, body=None, **query):
        address = f"{base}api/{path}?{urlencode({'run': 'race', 'token': token} | query)}"
        with urlopen(address, body and json.dumps(body).encode()) as reply:
            return json.load(reply)

    def turn(watched):
        if watched:
            ask("command", {"verb": "clip", "name": "Ball"})
            for _ in range(2):
                news = ask("run", behavior="Ball", **cursors)
                cursors.update(curves=news["curves"]["cursor"], log=news["log"]["cursor"])
                ask("clip", have="")

    yield turn


def watched_rate(watcher):
    with tempfile.TemporaryDirectory() as folder:
        log, spans = Path(folder, "trainer.log"), {True: [], False: []}
        rng = np.random.default_rng(0)
        options = "--cost-us", 100, "--steps", 10**7, "--", "--web"
        command = race_command(["-m", "paceline", "train"], "ball", folder, *options)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
            while not (log.exists() and "Step: " in log.read_text()):
                assert run.poll() is None, "the run has ended"
                time.sleep(0.5)
            try:
                with watcher(re.search(r"The page is at (\S+)", log.read_text())[1]) as turn:
                    for watched in TURNS * [False, True]:
                        began, length = time.time(), TURN_SECONDS * rng.uniform(0.7, 1.3)  # out of step with updates
                        turn(watched)
                        time.sleep(max(0, began + length - time.time()))
                        spans[watched].append((began, time.time()))
                time.sleep(1)
            finally:
                stop = [sys.executable, "-m", "paceline", "control", Path(folder, "results/race"), "stop"]
                subprocess.run(stop, check=True, stdout=subprocess.DEVNULL)
        times, decisions, _ = np.loadtxt(next(Path(folder, "scores").iterdir())).T
    watched, alone = (np.diff(np.interp(spans[key], times, decisions)) / np.diff(spans[key]) for key in (True, False))
    error = np.std(watched / alone, ddof=1) / TURNS**0.5
    print(f"Decisions a second: {watched.mean():,.0f} watched, and {alone.mean():,.0f} not.")
    print(f"That is {watched.mean() / alone.mean():.1%}, with a standard error of {error:.1%}.")


def opening():
    sys.path.append(str(ROOT / "tests"))
    from made_up_runs import write_run

    for runs, summaries, shown in ((200, 100, "[data-part=rows] a >> nth=199"), (1, 20_000, ".plot[data-drawn]")):
        curve, seconds = np.random.default_rng(0).random(summaries).cumsum().tolist(), []
        with tempfile.TemporaryDirectory() as folder:
            for number in range(runs):
                write_run(Path(folder, f"run{number}"), curve, others={f"Losses/{n}": curve for n in range(11)})
            for _ in range(3):  # with a new server and an empty browser cache
                with contextlib.closing(paceline.watch(folder)) as server, browser_page() as page:
                    began = time.perf_counter()
                    page.goto(server.url + ("" if runs > 1 else "#run=run0"))
                    page.wait_for_selector(shown, state="attached")
                    seconds.append(time.perf_counter() - began)
        print(f"{runs} run(s) of {summaries:,} summaries and 12 curves: {median(seconds):.2f} s.")


def main():
    if sys.argv[1:2] == ["trainer"]:
        timed_trainer(sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["diagnostics", "page", "opening"])
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--no-browser", action="store_true", help="only send the page's requests")
    args = parser.parse_args()
    if args.part == "diagnostics":
        diagnostics(args.cases)
    elif args.part == "page":
        watched_rate(by_requests if args.no_browser else in_chromium)
    else:
        opening()


if __name__ == "__main__":
    main()

"""The page in Chromium, beside real runs."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from made_up_runs import write_run
from playwright.sync_api import expect
from runs import run, trainer_process, until
from steered_runs import CONFIG, changes_of, slow_build, step_of

import paceline
from paceline.web.process import CLOSE_SECONDS
from paceline.web.server import LAST_LOOK_SECONDS, STATIC

MARKUP = "<img src=x onerror=document.title='ran'>{{7*7}}"
SCENE = {
    "sensors": [{"shape": [3, 20, 20], "png": True, "name": "Eye"}, {"shape": [4], "name": MARKUP}],
    "continuous": 2,
    "branches": [3],
    "agents": 2,
}
RUN = Path("results/ppo")


@pytest.fixture
def page(browser, tmp_path, monkeypatch):
    """It must request nothing from elsewhere, and raise no error."""
    monkeypatch.chdir(tmp_path)
    page, problems = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    page.on(
        "request",
        lambda request: request.url.startswith(("http://127.0.0.1:", "data:")) or problems.append(request.url),
    )
    page.on("pageerror", lambda error: problems.append(error))
    yield page
    page.close()
    assert not problems


def part(page, name):
    return page.locator(f"[data-part={name}]")


def press(page, name, reply=None):
    """By keyboard."""
    page.get_by_role("button", name=name, exact=True).press("Enter")
    if reply:
        expect(part(page, "reply")).to_contain_text(reply)


def test_every_button_steers_a_run_that_has_its_own_page(page, tmp_path):
    with trainer_process(tmp_path, CONFIG, "--env", slow_build(tmp_path, SCENE), "--web") as trainer:
        until(trainer, lambda: step_of(RUN) > 200)
        assert not (RUN / "run_logs/control/clip.npz").exists(), "nobody has looked yet"
        (server,) = [one for one in psutil.Process(trainer.pid).children() if "watch" in one.cmdline()]
        page.goto(re.search(r"The page is at (\S+)", trainer.said())[1])
        expect(part(page, "tiles")).to_contain_text("% of 100,000")
        expect(part(page, "senses")).to_contain_text(MARKUP)
        expect(page.get_by_label("Decisions shown in a second")).to_have_value("10")  # since there is a camera
        page.get_by_label("Decisions shown in a second").select_option("2")
        expect(part(page, "frame")).not_to_have_value(part(page, "frame").input_value())
        press(page, "Hold")
        press(page, "Pause", "The run is paused")
        # The scene shows its cue both in the camera's red channel and in the vector's first value.
        for frame in range(min(int(part(page, "frame").get_attribute("max")), 6)):
            part(page, "frame").fill(str(frame))
            red = page.get_by_role("img", name="What Eye sees").evaluate(
                "one => one.getContext('2d').getImageData(9, 9, 1, 1).data[0]"
            )
            assert page.locator(".meters").last.locator("span").first.inner_text() == (
                "1.000" if red > 128 else "-1.000"
            )
        assert page.locator(".choices [aria-current=true]").count() == 1

        press(page, "Save now", "Shapes is saved at step")
        with page.expect_download() as download:
            page.get_by_role("link", name="Shapes.onnx").click()
        assert download.value.path().read_bytes() == (RUN / "Shapes.onnx").read_bytes()
        for steps, reply in (("many", "whole number of steps"), ("100k", "from 100,000 to 200,000")):
            press(page, "Extend\u2026")
            page.get_by_label("Steps to add").fill(steps)
            page.keyboard.press("Enter")
            expect(part(page, "reply")).to_contain_text(reply)
        page.get_by_label("Lesson of wall", exact=True).select_option("1")
        press(page, "Go to this lesson of wall", "moved to lesson 1")
        page.get_by_label("Parameter", exact=True).fill(MARKUP)
        page.get_by_label("Value", exact=True).fill("3")
        press(page, "Set", f"{MARKUP} is set to 3")
        for name in ("parameters", "changes", "log"):
            expect(part(page, name)).to_contain_text(MARKUP)
        expect(part(page, "players")).to_contain_text("MiB")
        expect(part(page, "seconds")).to_contain_text("game")
        plot = page.locator(".plot[data-drawn]").first
        assert plot.evaluate("plot => plot.chart.marks.data.x") == [step_of(RUN)] * 4
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        press(page, "Resume", "The run goes on")
        press(page, "Stop\u2026")
        press(page, "Cancel")
        expect(part(page, "state")).to_have_text("training")
        press(page, "Stop\u2026")
        press(page, "Save and stop", "The run has stopped")
        expect(part(page, "state")).to_have_text("stopped")
        expect(part(page, "buttons")).to_be_hidden()
        expect(page.get_by_role("alert")).to_contain_text("The connection is closed")
        assert (trainer.wait(), server.is_running()) == (0, False)
    assert len(changes_of(RUN)) == 5
    assert (page.title(), page.locator("img").count()) == ("ppo \u00b7 Paceline", 0)


def test_runs_that_end_or_are_killed_and_a_lost_connection(page, tmp_path):
    write_run(Path("results", MARKUP), [1, 2], behavior="Ball")
    build, server = slow_build(tmp_path), paceline.watch()
    row = page.get_by_role("link").filter(has_text="ppo")
    try:
        page.goto(server.url)
        expect(page.get_by_role("link")).to_contain_text([MARKUP])
        with trainer_process(tmp_path, CONFIG, "--env", build) as trainer:
            expect(row).to_contain_text("left")
            row.press("Enter")
            press(page, "Save now", "is saved")
            trainer.kill()
            expect(part(page, "state")).to_have_text("crashed")
            expect(part(page, "error")).to_contain_text("--resume")
            expect(part(page, "buttons")).to_be_hidden()

        overrides = {"checkpoint_settings__resume": True, "behaviors__Shapes__max_steps": step_of(RUN) + 1500}
        with ThreadPoolExecutor() as thread:
            thread.submit(run, tmp_path, build, CONFIG, **overrides)
            expect(part(page, "state")).to_have_text("finished")
        expect(part(page, "tiles")).to_contain_text("100% of")

        page.context.set_offline(True)
        expect(page.get_by_role("alert")).to_contain_text("The connection is lost")
        page.context.set_offline(False)
        expect(page.get_by_role("alert")).to_be_hidden()
    finally:
        server.close()


def test_a_closing_server_waits_for_the_pages_next_request():
    between = int(re.search(r"POLL_TIME = (\d+)", (STATIC / "main.js").read_text())[1]) / 1000
    assert between + 1 <= LAST_LOOK_SECONDS < CLOSE_SECONDS

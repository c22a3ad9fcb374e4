"""`paceline control`, against real runs."""

import contextlib
import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from made_up_runs import write_run
from runs import SMALL, metrics, run, shapes, trainer_process, until
from steered_runs import CONFIG, changes_of, eventually, slow_build, steer_a_trial, step_of
from support import lacking

from paceline.config.load import load_settings
from paceline.core.timeline import Timeline
from paceline.players.memory_meter import PlayerMemory
from paceline.results.changes import SetValue
from paceline.results.checkpoints.checkpoint_file import read_checkpoint
from paceline.results.control import client
from paceline.results.control.client import FolderChannel, send
from paceline.results.control.commands import Command, ControlError, make_command, steps_of
from paceline.results.control.inbox import Inbox
from paceline.results.control.live import LiveStatus, Reply, read_live
from paceline.results.control.relay import FarEnd, NearEnd
from paceline.results.folder import open_run
from paceline.results.locks import lock_of, locked
from paceline.results.stats.curves import read_curves
from paceline.studies.evaluation import eval_settings
from paceline.training import run as training_run
from paceline.training.earlier_changes import Timelines, kept_values
from paceline.training.leaks import LeakWatch

RUN, MIB = Path("results/ppo"), 1 << 20


def saved_step():
    return read_checkpoint(RUN / "Shapes/checkpoint.pt")["paceline"]["step"]


def latest(tag):
    curve = read_curves(RUN / "Shapes").get(tag)
    return curve and round(curve.values[-1], 4)


def test_each_command_is_obeyed_and_survives_a_resume(command, tmp_path):
    def control(*words, **options):
        return command("control", "ppo", *words, **options)

    build = slow_build(tmp_path)
    with trainer_process(tmp_path, CONFIG, "--env", build) as trainer:
        until(trainer, lambda: step_of(RUN) > 1000)
        status = json.loads(command("control", RUN, "status", "--json"))
        (behavior,) = status["behaviors"]
        assert (status["state"], behavior["max_steps"]) == ("training", 100_000)
        assert behavior["seconds_left"] == pytest.approx((100_000 - behavior["step"]) / behavior["steps_per_second"])
        assert 0.4 < behavior["reward"] <= 1
        assert (RUN / "run_logs/control").stat().st_mode & 0o777 == 0o700

        assert "Its players wait" in control("pause")
        step, processes = step_of(RUN), [parent := psutil.Process(trainer.pid), *parent.children()]
        before = sum(sum(process.cpu_times()[:2]) for process in processes)
        time.sleep(1)
        assert sum(sum(process.cpu_times()[:2]) for process in processes) - before < 0.2
        assert f"Shapes is saved at step {step:,}" in control("save")
        assert (saved_step(), (RUN / "Shapes.onnx").exists()) == (step, True)
        assert "from 100,000 to 1,000,000" in control("extend", "900k")
        assert "moved to lesson 1 (high)" in control("lesson", "wall", 1)
        assert control("set", "gravity=-2.5") == "gravity is set to -2.5.\n"
        assert "Did you mean gravity?" in control("set", "gravty=3")
        assert "0 (low), 1 (high)" in control("lesson", "wall", 2, fails=True)
        assert "Did you mean wall?" in control("lesson", "wal", 0, fails=True)
        assert "no behavior named Ball" in control("extend", 5, "--behavior", "Ball", fails=True)
        said = control("status")
        assert f"is paused.\n  Shapes: step {step:,} of 1,000,000 (0%)" in said
        assert "wall = 5, in lesson 1 (high)\n  gravity = -2.5" in said
        assert "Players: 1, with" in said

        control("resume")
        until(trainer, lambda: (latest("Parameters/gravity"), latest("Parameters/wall")) == (-2.5, 5))
        trainer.send_signal(signal.SIGUSR1)
        until(trainer, lambda: saved_step() > step)
        assert control("stop").startswith(f"The run has stopped.\nShapes is saved at step {saved_step():,},")
        assert trainer.wait() == 0
    assert "is not alive" in control("save", fails=True)
    assert "is not alive" in control("status", fails=True)
    assert [text.split()[0] for text in changes_of(RUN)] == [
        "Paused.",
        "Shapes's",
        "wall",
        "gravity",
        "gravty",
        "Resumed.",
    ]
    assert all(text in (RUN / "run_logs/trainer.log").read_text() for text in changes_of(RUN))
    assert load_settings(RUN / "configuration.yaml").behavior("Shapes").max_steps == 1_000_000
    assert not (RUN / "run_logs/control").exists()

    stopped = saved_step()
    with ThreadPoolExecutor() as thread:
        resumed = thread.submit(run, tmp_path, build, CONFIG, checkpoint_settings__resume=True)
        eventually(lambda: resumed.done() or step_of(RUN) > stopped + 800)
        control("stop")
    last = metrics(resumed.result())[-1]
    assert read_live(RUN).behaviors[0].max_steps == 1_000_000
    assert (float(last["Parameters/gravity"]), float(last["Parameters/wall"])) == (-2.5, 5)
    assert "jumps" not in (RUN / "run_logs/trainer.log").read_text()
    # What was left of the learning rate at the extension falls evenly to 0 at the new limit.
    rates = read_curves(RUN / "Shapes")["Policy/Learning Rate"]
    expected = 1e-2 * (1 - step / 100_000) * (1_000_000 - rates.steps[-1]) / (1_000_000 - step)
    assert rates.values[-1] == pytest.approx(expected, rel=1e-3)
    assert 10 < latest("Players/Memory (MiB)/0") < 1000
    command("report", RUN)
    assert "gravity is set to -2.5." in Path("report.html").read_text(encoding="utf-8")
    values = eval_settings(RUN, None, {}).environment_parameters
    assert {name: one.curriculum[0].value.value for name, one in values.items()} == {
        "wall": 5,
        "gravity": -2.5,
        "gravty": 3,
    }


def test_a_sweeps_trial_of_sac_is_steered(command, tmp_path):
    soft = {"trainer_type": "sac", "hyperparameters": {"batch_size": 32, "steps_per_update": 50}}
    steer_a_trial(command, tmp_path, CONFIG | {"behaviors": {"Shapes": CONFIG["behaviors"]["Shapes"] | soft}})


def test_max_hours_ends_a_paused_run_that_has_no_step_limit(tmp_path, command, monkeypatch):
    alarms, start_alarm = [], training_run._alarm
    monkeypatch.setattr(training_run, "_alarm", lambda *arguments: alarms.append(arguments) or threading.Event())
    folder, endless = tmp_path / RUN, {"default_settings": SMALL | {"max_steps": 10**12}}
    with ThreadPoolExecutor() as thread:
        outcome = thread.submit(run, tmp_path, slow_build(tmp_path), endless, paceline__max_hours=1)
        eventually(lambda: outcome.done() or step_of(folder))
        try:
            send(FolderChannel(folder), make_command("pause"))
            said, refusal = command("control", folder, "status"), command("control", folder, "extend", 5, fails=True)
            (behavior,) = read_live(folder).behaviors
        finally:
            start_alarm(0.1, *alarms[0][1:])  # the last moments of the hour
    assert f"Shapes: step {behavior.step:,}, " in said
    assert (behavior.max_steps, behavior.seconds_left, "no max_steps to raise" in refusal) == (None, None, True)
    assert (outcome.result().finished, outcome.result().behaviors["Shapes"].steps) == (False, behavior.step)
    assert (folder / "Shapes.onnx").exists()


def test_a_resume_with_more_steps_says_that_the_learning_rate_jumps(tmp_path, caplog):
    build = shapes(tmp_path / "build")
    step = run(tmp_path, build, {"default_settings": SMALL | {"max_steps": 300}}).behaviors["Shapes"].steps
    run(tmp_path, build, {"default_settings": SMALL | {"max_steps": 1000}}, checkpoint_settings__resume=True)
    assert f"Shapes's learning rate jumps from 0 to {1e-2 * (1 - step / 1000):.2g}, since" in caplog.text


def test_a_config_that_was_edited_wins_over_earlier_changes(tmp_path, caplog):
    parameters = {"kept": 1, "edited": 2}
    config = {"default_settings": SMALL | {"max_steps": 11_000}, "environment_parameters": parameters}
    settings = load_settings(config, {"checkpoint_settings.results_dir": str(tmp_path)})
    with open_run(settings) as folder:
        folder.changes.timelines = {"Same": Timeline(11_000, ((5, 20_000),)), "Edited": Timeline(500, ((0, 1000),))}
        folder.changes.values = {name: SetValue(value=7, configured="Float: value=1.0") for name in parameters}
        timelines = Timelines(folder)
        assert kept_values(folder) == {"kept": 7}
        assert [folder.settings.behavior(name).max_steps for name in ("Same", "Edited")] == [20_000, 11_000]
        timelines.warn_of_jump("Edited", settings.behavior("Edited"), 917)
    assert "jumps 11 times, from 0.00083 to 0.0092" in caplog.text


def test_schedules_go_on_from_their_present_value():
    timeline = Timeline(1000)
    assert timeline.at(600) == (600, 1000)
    timeline.extend(600, 2600)  # 40% is left for 2,000 steps
    assert [timeline.fraction(step) for step in (300, 600, 1600, 2600)] == pytest.approx([0.3, 0.6, 0.8, 1])
    timeline.extend(1600, 3600)
    assert [timeline.fraction(step) for step in (1600, 2600, 3600)] == pytest.approx([0.8, 0.9, 1])
    timeline.extend(500, 5500)  # after a resume from an earlier checkpoint
    assert [timeline.fraction(step) for step in (500, 3000, 5500)] == pytest.approx([0.5, 0.75, 1])


def test_steps_are_read_as_people_write_them():
    assert {steps_of(text) for text in ("1500000", "1,500,000", "1_500_000", "1.5M", "1500k", "1.5e6", "+1.5m")} == {
        1_500_000
    }


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("first extend 0", "whole number of steps"),
        ("first extend 1,5", "whole number of steps"),
        ("first extend 1e99", "whole number of steps"),
        ("first set gravity", "expected NAME=VALUE"),
        ("first set gravity=nan", "one finite number"),
        ("first set gravity=1e39", "one finite number"),
        ("first set h\u00f6he=1", "in ASCII"),
        ("frist save", "Did you mean first?"),
        ("first save --results-dir elsewhere", "There is no run first, as a folder or in elsewhere"),
        ("first save", "results/first is not alive"),
        ("results save", "No run in results is alive"),
    ],
)
def test_mistakes_are_named(command, words, expected):
    write_run(Path("results/first"), [1])
    assert expected in command("control", *words.split(), fails=True)


def test_a_command_that_is_not_taken_is_withdrawn(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "ACCEPT_SECONDS", 0.1)
    inbox = Inbox(tmp_path / "a")
    with locked(lock_of(tmp_path, "a"), tmp_path / "a"), pytest.raises(ControlError, match="withdrawn"):
        send(FolderChannel(tmp_path / "a"), Command(verb="stop"))
    assert inbox.take() == []


def test_only_the_owner_steers(tmp_path, monkeypatch, caplog):
    if os.geteuid():
        lacking("root, to act as a second user")
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o777)
    inbox, channel, own = Inbox(Path()), FolderChannel(Path()), Command(verb="save")

    def post_as_another():
        os.seteuid(54321)
        try:
            channel.post(Command(verb="stop"))
        finally:
            os.seteuid(0)

    with pytest.raises(ControlError, match="Only the owner"):
        post_as_another()
    Path("run_logs/control").chmod(0o777)
    post_as_another()
    channel.post(own)
    Path("run_logs/control/damaged.json").write_text("{")
    assert inbox.take() == [own]
    assert "is not from the run's owner" in caplog.text


def leak_warnings(size_at, minutes, available=6000 * MIB):
    watch = LeakWatch()
    said = {
        second: watch.add(second, [PlayerMemory(3, int(size_at(second) * MIB), 0, available)])
        for second in range(0, 60 * minutes, 5)
    }
    return {second: warning for second, warning in said.items() if warning}


def test_a_leak_is_named_once_with_the_time_at_which_memory_runs_out():
    ((second, warning),) = leak_warnings(
        lambda second: 500 + second / 3 + second % 20, 30
    ).items()  # a collection every 20 s
    assert (second, "Player 3" in warning, "20.0 MiB a minute" in warning, "in 5.0 h" in warning) == (
        600,
        True,
        True,
        True,
    )
    assert any(
        time.strftime("%H:%M on %d %B", time.localtime(time.time() + 5 * 3600 - late)) in warning for late in (0, 60)
    )
    assert list(leak_warnings(lambda second: 500 + 20 * second, 3)) == [70], "a quick one is named early"


@pytest.mark.parametrize(
    "size_at",
    [
        lambda second: 500 + 400 * (1 - 0.99**second),
        lambda second: 500 + 400 * (1 - 0.997**second),
        lambda second: 500 + 300 * (second > 900),
        lambda second: 500 + second % 100,
    ],
    ids=["warming up", "warming up slowly", "a larger level", "garbage"],
)
def test_memory_that_levels_off_is_no_leak(size_at):
    assert not leak_warnings(size_at, 40)


def test_a_relay_stands_in_for_a_run_on_another_machine(tmp_path):
    far, channel, save = tmp_path / "node/a", FolderChannel(tmp_path / "driver/a"), Command(verb="save")
    inbox, far_end, near_end = Inbox(far), FarEnd(far), NearEnd(tmp_path / "driver", "a")
    with ThreadPoolExecutor() as thread, contextlib.closing(near_end):
        reply = thread.submit(send, channel, save)
        assert far_end.exchange(eventually(lambda: near_end.exchange({}))) == {}
        assert inbox.take() == [save]
        status = LiveStatus(state="training", replies={save.id: Reply(obeyed=True, message="Saved.")})
        (far / "run_logs/live.json").write_text(status.model_dump_json())
        near_end.exchange(far_end.exchange([]))
        assert (reply.result(), far_end.exchange([])) == ("Saved.", {})
    assert not channel.alive()

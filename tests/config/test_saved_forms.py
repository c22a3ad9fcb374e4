"""Configs as people save them."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from paceline.core.errors import ConfigError

CLEAN = """behaviors:
  Ball:
    trainer_type: ppo
    hyperparameters:
      batch_size: 2000
      learning_rate: 0.0003
    max_steps: 1000000
    threaded: true
    behavioral_cloning:
      demo_path: Demos/new.demo
"""
ANCHORS = """shared: &shared
  trainer_type: ppo
  max_steps: 5
  hyperparameters: {batch_size: 2000}
behaviors:
  Ball:
    max_steps: 1000000
    <<: [*shared, {trainer_type: sac, threaded: true}]
    behavioral_cloning: {demo_path: Demos/new.demo}
"""


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("ppo", "PPO"),
        CLEAN.replace("2000", "2e3").replace("0.0003", "3e-4"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("1000000", "1.0e6"),
        CLEAN.replace("true", "Yes"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("2000", "'2000'  # \u201cquoted\u201d"),
        ANCHORS,
    ],
)
def test_reads_like_the_clean_file(resolve, saved, caplog):
    assert resolve(saved) == resolve(CLEAN)
    assert resolve(saved).behavior("Ball").max_steps == 1_000_000
    assert not caplog.text


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("      batch", "\tbatch", 5, "tab"),
        ("      batch", "\xa0" * 6 + "batch", 5, "no-break"),
        ("ppo", "\u201cppo\u201d", 3, "curly quotes"),
        ("Ball", "\u2018Ball\u2019", 2, "curly quotes"),
        ("type: ", "type:\xa0", 3, "no-break"),
        ("0.0003", "0,0003", 6, "comma"),
        ("1000000", "1,000,000", 7, "comma"),
        ("1000000", "500.000", 7, "ambiguous"),
        ("Demos/new.demo", r'"Demos\new.demo"', 10, "backslash"),
        ("Demos/new.demo", r'"C:\Users\me.demo"', 10, "backslash"),
        ("max_steps: ", "max_steps:", 7, "space after the colon"),
        ("    hyperparameters", "      hyperparameters", 4, "indentation"),
        ("2000", "[2000", 5, "flow sequence"),
        ("2000", "*size", 5, "undefined alias"),
    ],
)
def test_what_is_not_yaml_or_is_ambiguous_names_line_and_cause(refusal, old, new, line, cause):
    message = refusal(CLEAN.replace(old, new))
    assert f"c.yaml, line {line}:" in message
    assert cause in message


def test_another_encoding_names_the_line(refusal):
    assert "line 11: this is not UTF-8" in refusal((CLEAN + "# caf\xe9 noir\n").encode("cp1252"))


def test_a_duplicate_key_names_both_lines_and_the_last_wins(resolve, caplog):
    assert resolve(CLEAN + "    max_steps: 7\n").behavior("Ball").max_steps == 7
    assert caplog.messages == ["c.yaml, line 11: duplicate key max_steps. It replaces the one on line 7."]


def test_names_that_look_like_other_things_stay_text(resolve):
    read = resolve(
        "behaviors: {007: {}, no: {}}\ncheckpoint_settings: {run_id: 1.10}\nenv_settings: {env_args: [-n, 5]}"
    )
    assert list(read.behaviors) == ["007", "no"]
    assert (read.checkpoint_settings.run_id, read.env_settings.env_args) == ("1.10", ["-n", "5"])


def test_limits(refusal):
    laughs = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
    assert "limit of 100000 values" in refusal(laughs)
    assert "32 levels" in refusal("a: &a {b: *a}")
    assert "32 levels" in refusal("a:\n" + "- " * 5000)
    assert "1 MiB" in refusal("#" * (2**20 + 1))


def test_a_missing_or_empty_file(refusal):
    assert "has no settings" in refusal("# nothing\n")
    assert "Did you mean c.yaml?" in refusal(None, "c.yml")


PIECES = st.sampled_from([*":-[]{}&*!|>'\"%@,#\\\t\n ", "\n  ", "<<: ", "null", "1e999", "default:", "trainer: ", ""])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.lists(PIECES, max_size=3))
def test_a_damaged_file_is_read_or_refused_with_its_name(resolve, start, length, pieces):
    try:
        resolve(CLEAN[:start] + "".join(pieces) + CLEAN[start + length :])
    except ConfigError as error:
        assert str(error).startswith("c.yaml")

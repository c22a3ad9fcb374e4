"""What the pages name exists. tests/api/test_documented.py runs the examples of docs/python-api.md."""

import argparse
import importlib
import re
import shlex

from support import ROOT

from paceline.config.load import load_settings
from paceline.studies.sweep.plan import read_sweep

PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
OTHER_NAMES = {
    "mlagents-learn": "train",
    "mlagents-run-experiment": "run_experiment",
    "mlagents-push-to-hf": "push_to_hf",
    "mlagents-load-from-hf": "load_from_hf",
}


def found(pattern):
    """Each match in any page, with that page's name."""
    matches = [(name, match) for name, text in PAGES.items() for match in re.findall(pattern, text, re.MULTILINE)]
    assert matches, pattern
    return matches


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for name, (file, anchor) in found(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)"):
        target = (ROOT / name).parent / file if file else ROOT / name
        assert target.exists(), (name, file)
        assert not anchor or anchor in anchors(target), (name, file, anchor)


def test_named_files_exist():
    packages = "|".join(folder.name for folder in (ROOT / "src/paceline").iterdir() if folder.is_dir())
    for name, path in found(rf"[ `]((?:src|tests|benchmarks|deploy)/[\w./-]*\w|(?:{packages})/[\w/]+\.py)"):
        assert (ROOT / path).exists() or (ROOT / "src/paceline" / path).exists(), (name, path)


def test_command_lines_parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key.pem").touch()
    for name, line in found(r"^(?:\$ | +)?((?:paceline |mlagents-)\w.*)"):
        program, *words = shlex.split(line.partition(" > ")[0], comments=True)
        parser = argparse.ArgumentParser(f"{name}: {line}".replace("%", "%%"))
        importlib.import_module(f"paceline.cli.{OTHER_NAMES.get(program) or words.pop(0)}").arguments(parser)
        parser.parse_args(words)


def test_configs_load_without_a_warning(tmp_path, caplog):
    for name, text in found(r"(?s)^```yaml\n((?:behaviors|environment_parameters):.*?)^```"):
        (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
        settings = load_settings(tmp_path / "config.yaml")
        assert settings.behaviors or settings.environment_parameters
        assert not caplog.messages, name


def test_the_sweep_file_loads(tmp_path):
    ((_, text),) = found(r"(?s)^```yaml\n(example:.*?)^```")
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    assert read_sweep(tmp_path / "a.yaml", {}).plan.example == "ball"

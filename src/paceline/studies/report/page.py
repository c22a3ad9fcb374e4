"""Renders the report's HTML from its Jinja template."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from paceline.core import wording
from paceline.core.version import __version__
from paceline.diagnostics.findings import figure
from paceline.results.changes import read_changes
from paceline.results.history import RunHistory
from paceline.results.ranking_file import Ranking, read_rankings
from paceline.results.stats.curves import TOTAL_REWARD, Curve
from paceline.results.stats.summary import ELO, GROUP_REWARD, REWARD
from paceline.studies.report.diagnoses import RunDiagnosis, diagnoses_of, dwarfing_groups, failed_groups
from paceline.studies.report.groups import Group, differing_settings, group_runs
from paceline.studies.report.ranking import GroupResult, ModelChoice, best_models, headline, rank_groups
from paceline.views import assets
from paceline.views.charts import Chart, Mark, chart

LESSON = "Environment/Lesson Number/"
MOST_PROFILES = 12  # for each behavior, as each can have hundreds of rows


@dataclass(frozen=True)
class BehaviorSection:
    """The part of the report about one behavior."""

    behavior: str
    groups: list[Group]
    measure: str
    headline: str
    results: list[GroupResult]
    target: float | None
    charts: list[Chart]
    other_charts: list[Chart]
    models: list[ModelChoice]
    settings: dict[str, list[str]]
    diagnoses: list[RunDiagnosis]
    profiled: list[RunDiagnosis]
    failed: set[int]  # the numbers of groups
    hidden: set[int]  # those whose curves are hidden at first
    rankings: list[Ranking]  # from `paceline rank`


def render(runs: Sequence[RunHistory], apart: bool = False) -> str:
    """Return the report's HTML. With `apart`, runs that differ only in their seed are drawn separately."""
    groups = group_runs(runs, apart)
    behaviors = dict.fromkeys(behavior for run in runs for behavior in run.behaviors)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "figure": figure,
        "number": wording.number,
        "short": wording.short,
        "duration": wording.duration,
    }
    return templates.get_template("page.html").render(
        groups=groups,
        runs=runs,
        sections=[_section(behavior, groups) for behavior in behaviors],
        spent=[(group, spent) for group in groups if (spent := _time_spent(group))],
        shared_styles=assets.joined(assets.shared_styles()),
        shared_scripts=assets.joined(assets.scripts([])),
        version=__version__,
        date=time.strftime("%d %B %Y").lstrip("0"),
    )


def _section(behavior: str, groups: Sequence[Group]) -> BehaviorSection:
    groups = [group for group in groups if group.histories(behavior)]
    curves: dict[str, dict[int, list[Curve]]] = {}  # by tag and group
    for group in groups:
        for history in group.histories(behavior).values():
            for tag, curve in history.curves.items():
                curves.setdefault(tag, {}).setdefault(group.number, []).append(curve)
    use_elo = len(curves.get(ELO, ())) == len(groups)  # in self-play, the reward does not measure skill
    tag = ELO if use_elo else TOTAL_REWARD
    titles = {TOTAL_REWARD: "Reward, with the group's" if GROUP_REWARD in curves else "Reward", ELO: "ELO"}
    names = {group.number: group.name for group in groups}
    charts = [
        chart(title, curves[main], names, by_time)
        for main, title in sorted(titles.items(), key=lambda item: item[0] != tag)
        for by_time in (False, True)
        if main in curves
    ]
    lessons = [name for name in sorted(curves) if name.startswith(LESSON) and _ever_above_zero(curves[name])]
    charts += [chart(f"Lesson of {name.removeprefix(LESSON)}", curves[name], names, stairs=True) for name in lessons]
    shown = {*titles, *lessons, *([] if GROUP_REWARD in curves else [REWARD])}
    others = [
        chart(name, curves[name], names, stairs=name.startswith(LESSON)) for name in sorted(curves.keys() - shown)
    ]
    marks = _marks(groups, behavior)
    for drawn in (*charts, *others):
        drawn.marks.extend(marks if drawn.unit == "steps" else ())
    diagnoses = diagnoses_of(groups, behavior)
    hidden = set() if use_elo else dwarfing_groups(diagnoses, behavior)
    failed = failed_groups(diagnoses)
    rows, target = rank_groups(groups, behavior, tag, failed | hidden)
    places = {row.group.number: place for place, row in enumerate(rows)}
    diagnoses.sort(key=lambda each: places.get(each.group.number, len(places)))
    return BehaviorSection(
        behavior,
        groups,
        "ELO" if use_elo else "reward",
        headline(rows, "an ELO" if use_elo else "a reward", target),
        rows,
        target,
        charts,
        others,
        best_models([group for group in groups if group.number not in failed], behavior, tag, use_elo),
        differing_settings(groups, behavior),
        [each for each in diagnoses if each.verdict or each.findings],
        [each for each in diagnoses if each.profile][:MOST_PROFILES],
        failed,
        hidden,
        _rankings(groups, behavior),
    )


def _rankings(groups: Sequence[Group], behavior: str) -> list[Ranking]:
    """Runs that were ranked together each hold the same result."""
    stored = (read_rankings(run.path).get(behavior) for group in groups for run in group.runs.values())
    return list({each.model_dump_json(): each for each in stored if each}.values())


def _marks(groups: Sequence[Group], behavior: str) -> list[Mark]:
    """The changes that were made with `paceline control`."""
    runs = [(group, run) for group in groups for run in group.runs.values()]
    return [
        Mark(step, f"{group.name}: {text}" if len(groups) > 1 else text)
        for group, run in runs
        for step, text in read_changes(run.path).marks(behavior)
    ]


def _ever_above_zero(curves: dict[int, list[Curve]]) -> bool:
    """Whether any run left the first lesson. A parameter without a curriculum never does."""
    return any(curve.values.any() for seeds in curves.values() for curve in seeds)


def _time_spent(group: Group) -> dict[str, float]:
    timed = [run.seconds for run in group.runs.values() if run.seconds]
    return {part: sum(seconds[part] for seconds in timed) / len(timed) for part in timed[0]} if timed else {}

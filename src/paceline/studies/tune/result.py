"""The result of tuning: the trials, the recommendation and the bottleneck, with their JSON form."""

from dataclasses import asdict, dataclass
from typing import Any

from paceline.studies.tune.scene import SceneInfo
from paceline.studies.tune.time_scales import ScaleResult
from paceline.studies.tune.trials import Choice, TuneTrial
from paceline.training.outcome import algorithm_advice, limit

FORMAT = 1
BUSY_SHARE = 0.85  # of all cores; above this, the CPU counts as the bottleneck
IGNORES_AREAS = (
    "The build ignores --num-areas. To use it, add a Training Area Replicator to an empty object in the scene "
    "(Unity's package 2.2 or later), drag one training area onto its Base Area, delete the others, and build again."
)
NO_RAY = (
    "One collector is the limit, and there are cores to spare. To try several, tune again with Ray installed. "
    'In Paceline\'s clone, run: pip install ".[ray]"'
)


@dataclass(frozen=True)
class TuneResult:
    scene: SceneInfo
    trials: list[TuneTrial]
    best: TuneTrial | None  # None if no trial was finished
    no_graphics: bool
    time_scale: float | None  # if scales were compared
    scales: list[ScaleResult]
    gpu_memory: int
    cores: int
    memory_bound: bool  # one more player would not fit
    warnings: list[str]
    interrupted: bool
    seconds: float

    def warning(self, choice: Choice) -> str | None:
        """Why a setting cannot be recommended with the current config, or None if it can."""
        needs = [f"{size} for {name}" for name, size in self.scene.short_buffers(choice).items()]
        return f"too many agents: it needs a buffer_size of {' and '.join(needs)}" if needs else None

    def bottleneck(self, best: TuneTrial) -> str:
        behaviors = [self.scene.settings.behavior(name) for name in self.scene.behaviors]
        effort = algorithm_advice(behaviors, best.seconds, best.update_seconds / best.elapsed)
        if effort and limit(best.seconds)[0] == "learning":
            return effort
        return " ".join(filter(None, (self._limit(best), effort)))

    def _limit(self, best: TuneTrial) -> str:
        part, start = limit(best.seconds)
        if part == "learning":
            return f"{start}: a larger batch_size or a smaller network would raise it."
        if part == "acting":
            return f"{start}: more agents in each player or a smaller network would raise it."
        busy = f"{best.cpu:.1f} of {self.cores} cores"
        if best.cpu >= BUSY_SHARE * self.cores:
            return f"{start} with {busy} busy: it takes more cores, or a cheaper game, to go faster."
        if self.memory_bound:
            return f"{start} with {busy} busy, and there is no memory for more players."
        if self.warning(Choice(best.choice.num_envs + 1, best.choice.num_areas)):
            return f"{start} with {busy} busy, and buffer_size allows no more players."
        if not any(trial.choice.num_envs > best.choice.num_envs for trial in self.trials):
            return f"{start} with {busy} busy, and no trial with more players was finished."
        return f"{start} with {busy} busy, so it is waiting: for rendering, a frame cap or other programs."

    def recommended(self, best: TuneTrial) -> dict[str, Any]:
        scale = self.time_scale or self.scene.settings.engine_settings.time_scale
        return asdict(best.choice) | {"no_graphics": self.no_graphics, "time_scale": scale}

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "recommended": self.best and self.recommended(self.best) | {"rate": self.best.rate},
            "bottleneck": self.best and self.bottleneck(self.best),
            "trials": [self._trial_json(trial) for trial in self.trials],
            "time_scales": [asdict(result) for result in self.scales],
            "follows_num_areas": self.scene.replicates,
            "gpu_memory": self.gpu_memory,
            "warnings": self.warnings,
            "interrupted": self.interrupted,
            "seconds": self.seconds,
        }

    def _trial_json(self, trial: TuneTrial) -> dict[str, Any]:
        measured = ("rate", "spread", "cpu", "memory", "updates", "launches", "seconds")
        return (
            asdict(trial.choice)
            | {"agents": sum(self.scene.agents(trial.choice).values())}
            | {name: getattr(trial, name) for name in measured}
            | {"warning": self.warning(trial.choice)}
        )

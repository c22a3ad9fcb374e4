"""The registry of algorithms: the built-in ones, and plugins from the entry point group `paceline.algorithms`.

An entry holds no PyTorch code, because settings are checked and players start before PyTorch is imported.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from paceline.config import auto
from paceline.config.fields import suggest
from paceline.config.hyperparameters import Hyperparameters, POCASettings, PPOSettings, SACSettings
from paceline.core.errors import ConfigError

ENTRY_POINT_GROUP = "paceline.algorithms"


@dataclass(frozen=True)
class Algorithm:
    name: str  # the value of trainer_type
    hyperparameters: type[Hyperparameters]
    learner: str  # "module:function", which takes a `LearnerContext` and returns a `Learner`
    defaults: Mapping[str, Any] = field(default_factory=dict)  # for a behavior's keys, such as {"threaded": True}
    group_credit: bool = False  # each agent also gets its groupmates' rewards, and the group's reward is reported
    # Kernels to compile while the game starts, as "module:function": for any network, and only without or with memory.
    kernels: tuple[str, ...] = ()
    dense_update: tuple[str, ...] = ()
    recurrent_update: tuple[str, ...] = ()
    # "module:function", which takes the settings, a `Spec` and a `Scene`, and fills in the keys that are `auto`.
    # Without one, a config cannot give `auto` for a key.
    choose: str | None = None
    without_config: Mapping[str, Any] = field(default_factory=dict)  # more defaults, for `--trainer` with no config
    bfloat16: bool = False  # its learner asks `FusedNetwork` for bfloat16, so acting uses those kernels too


_PPO: dict[str, Any] = {
    "dense_update": ("paceline.fused.ppo:fit",),
    "recurrent_update": ("paceline.fused.recurrent_ppo:fit_sequences",),
    "bfloat16": True,
}
_TARGETS = "paceline.fused.ppo:head_gradient", "paceline.experience.returns:lambda_returns"
_ATTENTION = tuple(f"paceline.fused.attention:{name}" for name in ("add_rows", "attend", "attend_back"))
_AUTO = tuple(
    f"paceline.fused.auto:{name}" for name in ("linked", "log_probabilities", "policy_gradient", "traced_returns")
)
_AUTO += "paceline.fused.soap:join", "paceline.fused.soap:finish"
_SAC = ("paceline.fused.sac:fit",)


BUILT_IN = {
    algorithm.name: algorithm
    for algorithm in (
        Algorithm("ppo", PPOSettings, "paceline.algorithms.on_policy.learner:make_ppo", kernels=_TARGETS, **_PPO),
        Algorithm("sac", SACSettings, "paceline.algorithms.off_policy.sac:make_sac", dense_update=_SAC),
        Algorithm(
            "poca",
            POCASettings,
            "paceline.algorithms.on_policy.learner:make_poca",
            group_credit=True,
            kernels=_TARGETS + _ATTENTION,
            **_PPO,
        ),
        Algorithm(
            "auto",
            auto.AutoSettings,
            "paceline.algorithms.auto.learner:AutoLearner",
            auto.DEFAULTS,
            kernels=_AUTO,
            dense_update=("paceline.fused.auto_steps:take_steps", "paceline.fused.auto_steps:evaluate"),
            choose="paceline.algorithms.auto.choices:choose",
            without_config=auto.WITHOUT_CONFIG,
            bfloat16=True,
        ),
    )
}
DEFAULT = BUILT_IN["ppo"]

loaded_plugins: dict[str, Algorithm] = {}  # those that a config has named in this process


def find_algorithm(name: str) -> Algorithm:
    """Look among the built-in algorithms first. A plugin is imported only when it is asked for."""
    if name not in BUILT_IN and name not in loaded_plugins:
        loaded_plugins[name] = _load_plugin(name)
    return BUILT_IN.get(name) or loaded_plugins[name]


def _load_plugin(name: str) -> Algorithm:
    from importlib.metadata import entry_points  # slow to import, and most runs need no plugin

    installed = {point.name.lower(): point for point in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in installed:
        known = [*BUILT_IN, *installed]
        nearest = suggest(name, known)
        raise ConfigError(
            f"{name} is not a trainer that Paceline has. {nearest if nearest.endswith('?') else ''}".rstrip()
            + f" The known trainers are: {', '.join(known)}. A plugin written for upstream's trainer classes "
            "(mlagents.trainer_type) must be ported: see docs/adding-an-algorithm.md"
        )
    plugin = f"the plugin {name} ({installed[name].value})"
    try:
        algorithm = installed[name].load()
    except Exception as error:  # a plugin's import can raise anything
        raise ConfigError(f"{plugin} cannot be imported: {error!r}. Repair or reinstall its package") from error
    if not isinstance(algorithm, Algorithm) or algorithm.name.lower() != name:
        raise ConfigError(f"{plugin} must be a paceline.plugins.Algorithm named {name}. Correct its entry point")
    return algorithm

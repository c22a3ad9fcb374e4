"""The base model of all settings, and field types that accept values as people type them."""

import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, WrapValidator, model_validator


class Key(str):
    """A key that remembers where it was written, through every merge and conversion."""

    place: str  # "config.yaml, line 4", or a flag

    def __new__(cls, name: str, place: str) -> "Key":
        key = super().__new__(cls, name)
        key.place = place
        return key


NO_STEP_LIMIT = 10**12  # the value of `max_steps: auto`, with which a run ends when its score stops rising


class Auto(int):
    """A count that was given as `auto`. Its value is a placeholder, or a start, for whatever chooses the count."""


class AutoReal(float):
    """A number that was given as `auto`."""


class AutoText(str):
    """A name that was given as `auto`."""


def is_auto(value: object) -> bool:
    return isinstance(value, Auto | AutoReal | AutoText)


class KeyProblem(ValueError):
    """Raised by a check of a whole section, to point at one of its keys."""

    def __init__(self, key_path: str | tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.key_path = (key_path,) if isinstance(key_path, str) else key_path


def key_of(section: Mapping[Any, Any], name: Any) -> Any:
    """The section's own key object for that name, which may be a `Key` that records its file and line."""
    return next((key for key in section if key == name), name)


def at(key: str, message: str) -> str:
    return f"{key.place}: {message}" if isinstance(key, Key) else message


def suggest(name: str, names: Iterable[str]) -> str:
    """A sentence that suggests the closest valid name or, if none is close, lists all of them."""
    valid = {one.lower(): one for one in names}
    nearest = difflib.get_close_matches(str(name).lower(), valid, n=1, cutoff=0.7)
    return f"Did you mean {valid[nearest[0]]}?" if nearest else f"The choices are: {', '.join(valid.values())}."


class Model(BaseModel):
    """The base of all settings. Pydantic's validation context, if given, is a list that collects warnings."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)
    home: ClassVar[str] = ""  # where this section is in a config, for the message about a misplaced key
    ignores_unknown_keys: ClassVar[bool] = False  # set where upstream ignores them, since users' files have such keys

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, cls):
            return given
        section = cls.as_section(given)
        for key in section:
            if key in cls.model_fields:
                continue
            if not cls.ignores_unknown_keys or info.context is None:
                raise KeyProblem(key, f"unknown key. {cls.hint(key)}")
            info.context.append(at(key, f"{key} is unknown here and has no effect. {cls.hint(key)}"))
        return cls.derive(section)

    @classmethod
    def as_section(cls, given: Any) -> dict[str, Any]:
        """Convert `given` to a dict of keys. A heading with nothing under it is an empty section."""
        if given is not None and not isinstance(given, Mapping):
            raise ValueError("expected a section of `key: value` lines, with a space after each colon")
        return dict(given or {})

    @classmethod
    def derive(cls, section: dict[str, Any]) -> dict[str, Any]:
        """Fill in the defaults that depend on other keys."""
        return section

    @classmethod
    def hint(cls, key: str) -> str:
        family = [Model]
        homes: list[str] = []
        for model in family:
            family += model.__subclasses__()
            if key in model.model_fields and model.home not in ["", cls.home, *homes]:
                homes.append(model.home)
        return f"It belongs {' or '.join(homes)}." if homes else suggest(key, cls.model_fields)


def real_number(value: Any) -> float:
    if isinstance(value, str) and "," in value:
        raise ValueError("a comma in a number is ambiguous. Write decimals as 0.5, and thousands as 1000 or 1_000")
    if not isinstance(value, bool):
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError):
            pass
    raise ValueError("expected a number")


def whole_number(value: Any) -> int:
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", value):
        raise ValueError("a point before three digits is ambiguous. Write thousands as 1000 or 1_000")
    number = real_number(value)
    if not number.is_integer() or abs(number) > 2**53:
        raise ValueError("expected a whole number of at most 15 digits")
    return int(number)


def count_or_auto(value: Any, count: Callable[[Any], int]) -> int:
    if isinstance(value, Auto) or lower(value) == "auto":
        return Auto(1)
    if isinstance(value, str) and value.isalpha():
        raise ValueError("expected a number, or auto")
    return count(value)


def or_auto(placeholder: Auto | AutoReal | AutoText) -> WrapValidator:
    """Let a field also take the word `auto`, which only `trainer_type: auto` understands."""

    def validate(value: Any, plain: Callable[[Any], Any]) -> Any:
        return placeholder if is_auto(value) or lower(value) == "auto" else plain(value)

    return WrapValidator(validate)


def lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def path(value: Any) -> Any:
    """Normalise a path: use forward slashes, which every system reads, and expand `~`."""
    if not isinstance(value, str | Path):
        return value
    text = str(value)
    if not text:
        raise ValueError("expected a path")
    if re.search(r"[\x00-\x1f\x85\xa0\u2028\u2029]", text):
        raise ValueError("in double quotes a backslash starts an escape. Use forward slashes or single quotes")
    return os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111 (Path would fold the // of a URL)


Lower = BeforeValidator(lower)
FilePath = Annotated[str, BeforeValidator(path)]
Whole = Annotated[int, BeforeValidator(whole_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(whole_number)]
CountOrAuto = Annotated[Count, WrapValidator(count_or_auto)]
Natural = Annotated[int, Field(ge=0), BeforeValidator(whole_number)]
Limit = Annotated[int, Field(ge=-1), BeforeValidator(whole_number)]  # -1: none
Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(whole_number)]
Seed = Annotated[int, Field(ge=-1, lt=2**31), BeforeValidator(whole_number)]  # an int32 on the wire
Real = Annotated[float, BeforeValidator(real_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(real_number)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(real_number)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(real_number)]

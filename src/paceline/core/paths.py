"""Paths as users type them."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def user_path(text: str | Path) -> Path:
    """With `~` expanded. A name such as `~Game`, which is no user's, stays as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path raises for an unknown ~user)

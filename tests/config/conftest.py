import argparse

import pytest

from paceline.config.flags import add_flags, settings_from
from paceline.core.errors import ConfigError


@pytest.fixture
def resolve(tmp_path, monkeypatch):
    """`resolve(text, *flags)` saves c.yaml (unless text is None) and reads it as the command line does."""
    monkeypatch.chdir(tmp_path)

    def resolve(text, *flags):
        if text is not None:
            (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        parser = argparse.ArgumentParser()
        add_flags(parser)
        return settings_from(parser.parse_args([*["c.yaml"] * (text is not None), *map(str, flags)]))

    return resolve


@pytest.fixture
def refusal(resolve):
    def refusal(text, *flags):
        with pytest.raises(ConfigError) as caught:
            resolve(text, *flags)
        return str(caught.value)

    return refusal

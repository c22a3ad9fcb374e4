"""`mlagents-learn`: another name for `paceline train`."""

from mlagents._commands import call
from paceline.cli.main import COMMANDS


def main() -> None:
    call("train", "mlagents-learn", COMMANDS["train"])


if __name__ == "__main__":
    main()

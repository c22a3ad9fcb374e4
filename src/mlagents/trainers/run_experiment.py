"""`mlagents-run-experiment`: train with the settings of one file."""

from mlagents._commands import call


def main() -> None:
    call("run_experiment", "mlagents-run-experiment", "Train with the settings of one file")


if __name__ == "__main__":
    main()

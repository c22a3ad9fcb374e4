"""What upstream's four commands share."""

import sys

from paceline.cli.main import run_command


def call(module: str, program: str, summary: str) -> None:
    """Run a command as `sys.argv` says. Returns after a good run, as scripts that call a `main` expect."""
    try:
        run_command(module, sys.argv[1:], program, summary)
    except SystemExit as stop:
        if stop.code:
            raise

"""The command line. Each command imports what it needs, so that `--help` is instant."""

from karmic_sim.cli.commands import main

__all__ = ["main"]

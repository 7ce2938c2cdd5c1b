"""The `shadowlane` command."""

from shadowlane.cli.commands import main

__all__ = ["main"]

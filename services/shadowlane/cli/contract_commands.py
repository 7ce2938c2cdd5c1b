"""The `contracts` commands and their flags."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from shadowlane.cli.flags import PATH, begin, config_flag, join_flag, json_flag, load_config, scenario_flag

_paths = click.argument("paths", nargs=-1, type=PATH)


def _or_configured(paths: Sequence[Path], config: Path | None, scenario: str | None) -> Sequence[Path]:
    from shadowlane.cli.contracts import configured

    if paths:
        return paths
    loaded = load_config(config)
    return [path for name in configured(loaded, scenario) for path in loaded.scenarios[name].contracts]


@click.group()
def contracts() -> None:
    """Work on rules and state machines.

    PATHS are files or folders. The default is the contracts that the config names.
    """


@contracts.command()
@_paths
@config_flag
@scenario_flag
@json_flag
def check(paths: tuple[Path, ...], config: Path | None, scenario: str | None, as_json: bool) -> None:
    """Find mistakes, and unknown and unreachable states."""
    from shadowlane.cli.contracts import check

    sys.exit(0 if check(paths, None if paths else load_config(config), scenario, begin(as_json)) else 1)


@contracts.command("compile")
@_paths
@click.option("--to", type=click.Choice(["json", "rule"]), help="[default: rule for JSON files, and otherwise json]")
@click.option("-o", "--out", type=PATH, metavar="DIR", help="Write one file for each rule here.")
@config_flag
@scenario_flag
@json_flag
def compile_(
    paths: tuple[Path, ...], to: str | None, out: Path | None, config: Path | None, scenario: str | None, as_json: bool
) -> None:
    """Turn rule text into contract JSON, and back."""
    from shadowlane.cli.contracts import compile_rules

    back = paths and not as_json and all(path.suffix.lower() == ".json" for path in paths)
    compile_rules(_or_configured(paths, config, scenario), to or ("rule" if back else "json"), out, begin(as_json))


@contracts.command()
@_paths
@click.option("--rule", metavar="NAME", help="Draw this rule's flow.")
@config_flag
@scenario_flag
@json_flag
def graph(paths: tuple[Path, ...], rule: str | None, config: Path | None, scenario: str | None, as_json: bool) -> None:
    """Draw the dependencies, or a rule's flow, as Mermaid."""
    from shadowlane.cli.contracts import graph

    graph(_or_configured(paths, config, scenario), rule, begin(as_json))


@contracts.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@click.option("--on", required=True, multiple=True, metavar="FILE|RUN", help="The events to try. Repeat it for files.")
@config_flag
@scenario_flag
@json_flag
@join_flag
def diff(
    old: Path,
    new: Path,
    on: tuple[str, ...],
    join: tuple[Path, ...],
    config: Path | None,
    scenario: str | None,
    as_json: bool,
) -> None:
    """Show which decisions a change of rules would change.

    It exits 1 when a rule changes any without being marked BREAKING.
    """
    loaded = load_config(config)
    from shadowlane.cli.diff import diff

    sys.exit(0 if diff(loaded, old, new, on, join, scenario, begin(as_json)) else 1)

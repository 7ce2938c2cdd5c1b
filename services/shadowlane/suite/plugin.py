"""Lets pytest collect case files. Every pytest run loads this, so it imports the rest only once it finds a case."""

import asyncio
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

_RESULTS = pytest.StashKey[dict[Path, Any]]()
_CONFIGS = pytest.StashKey[dict[Path, Any]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("shadowlane")
    group.addoption("--shadowlane-config", type=Path, help="the default is the nearest shadowlane.yaml above each case")
    group.addoption("--shadowlane-repeat", type=int, default=3, help="attempts at each case")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    """A file named *.case.yaml, or one under a config that has a case's keys."""
    if file_path.suffix not in (".yaml", ".yml", ".json"):
        return None
    above = (folder / "shadowlane.yaml" for folder in file_path.parents)
    config = parent.config.getoption("shadowlane_config") or next(filter(Path.exists, above), None)
    if ".case." not in file_path.name:
        text = file_path.read_bytes() if config and file_path.stat().st_size < 2 << 20 else b""
        if not all(re.search(rb'(?m)^%s:|"%s"\s*:' % (key, key), text) for key in (b"event", b"(?:expect|scenario)")):
            return None
    file = CaseFile.from_parent(parent, path=file_path)
    file.config_path = config
    return file


class CaseFile(pytest.File):
    config_path: Path | None

    def collect(self) -> Iterator[pytest.Item]:
        from shadowlane.cases.files import load_case
        from shadowlane.config.service import Config
        from shadowlane.errors import UsageError

        if not self.config_path:
            raise self.CollectError(f"{self.path}: there is no shadowlane.yaml above it; give --shadowlane-config")
        configs = self.config.stash.setdefault(_CONFIGS, {})
        try:
            if self.config_path not in configs:
                configs[self.config_path] = Config.load(self.config_path)
            loaded = load_case(self.path, configs[self.config_path])
        except UsageError as error:
            raise self.CollectError(str(error)) from None
        if loaded:
            item = CaseItem.from_parent(self, name=loaded.id)
            item.loaded, item.settings = loaded, configs[self.config_path]
            item.extra_keyword_matches.update([loaded.case.suite, loaded.case.severity, *loaded.case.tags])
            yield item


class CaseItem(pytest.Item):
    loaded: Any
    settings: Any

    def runtest(self) -> None:
        from shadowlane.errors import ShadowlaneError

        results = self.config.stash.setdefault(_RESULTS, {})
        try:
            results |= {} if self.path in results else self._run_together()
        except ShadowlaneError as error:
            pytest.fail(str(error), pytrace=False)
        if failures := results[self.path]["failures"]:
            pytest.fail("\n".join(text for each in failures for text in each["problems"]), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"case {self.name}"

    def _run_together(self) -> dict[Path, Any]:
        """All selected cases of this config run at once; but a worker of xdist cannot know which will be its own."""
        from shadowlane.suite.runner import Settings, run_cases

        items = [self] if hasattr(self.config, "workerinput") else self.session.items
        cases = [each.loaded for each in items if isinstance(each, CaseItem) and each.settings is self.settings]
        settings = Settings(repeat=max(self.config.getoption("shadowlane_repeat"), 1))
        found = asyncio.run(run_cases(self.settings, cases, [], settings))["cases"]
        return {loaded.path: result for loaded, result in zip(cases, found, strict=True)}

"""Builds the agent that a scenario's config describes."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from shadowlane.agents.awaited import AsyncAgent
from shadowlane.agents.columnar import ColumnarAgent
from shadowlane.agents.plain import PlainAgent
from shadowlane.agents.protocol import Agent, Failure
from shadowlane.agents.recorded import RecordedAgent
from shadowlane.agents.slots import Slots
from shadowlane.config.scenario import Scenario
from shadowlane.config.service import Config
from shadowlane.errors import UsageError


def load_agent(config: Config, scenario: str, adapted: Scenario | None = None) -> Agent:
    """Call it on the event loop that will use the agent. `adapted` stands in for the scenario's own settings."""
    settings = adapted or config.scenarios[scenario]
    agent = settings.agent
    slots = Slots(agent.timeout, agent.concurrency)
    if agent.recorded:
        return RecordedAgent(agent.recorded)
    if agent.openai:
        from shadowlane.agents.openai import ModelAgent  # aiohttp is slow to import

        return ModelAgent(agent.openai, settings, slots)
    if not agent.python:
        from shadowlane.agents.http import HttpAgent  # aiohttp is slow to import

        return HttpAgent(agent, slots)
    decide = load_function(agent.python, config, config.where("scenarios", scenario, "agent", "python"))
    if inspect.iscoroutinefunction(decide) or inspect.iscoroutinefunction(type(decide).__call__):
        if agent.columns:
            raise UsageError(f"{config.where('scenarios', scenario, 'agent', 'columns')}: needs a plain function")
        return AsyncAgent(decide, slots)
    return ColumnarAgent(decide, agent) if agent.columns else PlainAgent(decide, agent.timeout, agent.concurrency)


def load_function(target: str, config: Config, where: str) -> Callable[..., Any]:
    if str(config.folder) not in sys.path:
        sys.path.insert(0, str(config.folder))
    try:
        decide: object = pkgutil.resolve_name(target)
    except ModuleNotFoundError as error:
        raise UsageError(f"{where}: {error}; install it, or put it in {config.folder}") from None
    except SyntaxError as error:
        raise UsageError(f"{where}: {error.filename}:{error.lineno}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        raise UsageError(f"{where}: cannot load {target}: {Failure.crash(error).detail}") from None
    if not callable(decide):
        raise UsageError(f"{where}: {target} is not a function; name one")
    return decide

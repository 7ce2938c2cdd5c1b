"""Delivers compensation events: to our topic when there is Kafka, and to the scenario's webhook when it has one."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import orjson

from shadowlane.config.state import Webhook
from shadowlane.mirror.followups import Compensate
from shadowlane.mirror.webhook import webhook
from shadowlane.runtime import metrics
from shadowlane.transport.publisher import Publisher
from shadowlane.transport.topics import Topic

log = logging.getLogger(__name__)


@asynccontextmanager
async def compensating(name: str, hook: Webhook | None, publisher: Publisher | None) -> AsyncIterator[Compensate]:
    async def compensate(events: list[dict[str, Any]]) -> None:
        metrics.COMPENSATIONS.labels(name).inc(len(events))
        if post:
            post(events)
        if publisher:
            await publisher.send_each(Topic.COMPENSATIONS, name, ((each["id"], orjson.dumps(each)) for each in events))
        elif not post:
            log.warning("%s: an executed action was a violation; set `compensate` to be told of each", name)

    async with AsyncExitStack() as stack:
        post = await stack.enter_async_context(webhook(name, "compensate", hook)) if hook else None
        yield compensate

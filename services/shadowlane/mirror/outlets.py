"""Where a live pipeline's output goes."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

from shadowlane.evaluation.chunk import Chunk
from shadowlane.mirror.pipeline import Outlet, Pipeline
from shadowlane.runtime import metrics
from shadowlane.transport.messages import Message, pack_decisions
from shadowlane.transport.publisher import Publisher
from shadowlane.transport.topics import Topic
from shadowlane.windows.monitor import Mark

log = logging.getLogger(__name__)


def to_kafka(publisher: Publisher) -> Outlet:
    async def outlet(scenario: str, output: Sequence[Chunk | Mark]) -> None:
        for item in output:
            if isinstance(item, Mark):
                await publisher.send(
                    Topic.DECISIONS, scenario, [Message(scenario, notes={"mark": asdict(item)}).pack()]
                )
            else:
                # Audits first, so that no stored decision says it has one that was never sent.
                await publisher.send_rows(
                    Topic.AUDITS, scenario, {"audits": item.audits, "dead_letters": item.dead_letters}
                )
                await publisher.send(Topic.DECISIONS, scenario, pack_decisions(scenario, item))

    return outlet


def reported(outlet: Outlet, pipeline: Pipeline) -> Outlet:
    """Also counts the output in the metrics, and logs what an operator should know of."""

    async def reporting(scenario: str, output: Sequence[Chunk | Mark]) -> None:
        await outlet(scenario, output)
        for chunk in (item for item in output if isinstance(item, Chunk)):
            metrics.observe(scenario, chunk)
            for cause in chunk.dead_letters["cause"].unique().to_pylist():
                log.warning("%s: events were rejected as %s; see the dead_letters view", scenario, cause)
            for harmless, message in pipeline.unseen():
                log.log(logging.WARNING if harmless else logging.ERROR, "%s", message)

    return reporting

"""Where a live pipeline's output goes."""

import asyncio
import logging
from collections.abc import Sequence

from shadowlane.evaluation.chunk import Amendment, Chunk
from shadowlane.mirror.output import Outlet, Output
from shadowlane.mirror.pipeline import Pipeline
from shadowlane.runtime import metrics
from shadowlane.transport.control import encode_order
from shadowlane.transport.messages import pack_decisions
from shadowlane.transport.publisher import Publisher
from shadowlane.transport.topics import Topic
from shadowlane.windows.sums import AMENDED

log = logging.getLogger(__name__)

_GATHER = 100


def to_kafka(publisher: Publisher) -> Outlet:
    async def outlet(scenario: str, output: Sequence[Output]) -> None:
        for item in output:
            if isinstance(item, Chunk):
                details = {kind: rows for kind, rows in item.tables().items() if kind != "decisions"}
                await asyncio.gather(
                    publisher.send_rows(Topic.AUDITS, scenario, details),
                    publisher.send(Topic.DECISIONS, scenario, pack_decisions(scenario, item)),
                )
            elif isinstance(item, Amendment):
                await publisher.send_rows(Topic.AUDITS, scenario, {"audits": item.audits})
                await publisher.send_rows(Topic.DECISIONS, scenario, {"amendments": item.decisions})
            else:
                await publisher.send(Topic.DECISIONS, scenario, [encode_order(scenario, item)])

    return outlet


def reported(outlet: Outlet, pipeline: Pipeline) -> Outlet:
    """Also counts the output in the metrics, and logs what an operator should know of."""

    gathered: list[Chunk] = []

    async def reporting(scenario: str, output: Sequence[Output]) -> None:
        await outlet(scenario, output)
        for amendment in (item for item in output if isinstance(item, Amendment)):
            metrics.observe_checks(scenario, amendment.decisions, AMENDED)
        gathered.extend(chunks := [item for item in output if isinstance(item, Chunk)])
        # A few decisions wait for the next mark, or /v1/decide would pay for this on every write.
        if not gathered or (len(chunks) == len(output) and sum(len(each.positions) for each in gathered) < _GATHER):
            return
        chunk = Chunk.join(gathered)
        gathered.clear()
        metrics.observe(scenario, chunk)
        for cause in set(chunk.dead_letters["cause"].to_pylist()):
            log.warning("%s: events were rejected as %s; see the dead_letters view", scenario, cause)
        for harmless, message in pipeline.unseen():
            log.log(logging.WARNING if harmless else logging.ERROR, "%s", message)

    return reporting

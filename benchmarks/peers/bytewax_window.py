"""A Bytewax tumbling window, in memory, with no recovery and no consumer group.  Usage: BROKERS TOPIC STATE_FOLDER

It prints how many events it has summed.
"""

import itertools
import sys
from datetime import UTC, datetime, timedelta

import bytewax.operators as op
import orjson
from bytewax.connectors.kafka import KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.operators.windowing import EventClock, TumblingWindower, fold_window
from bytewax.run import cli_main

from benchmarks.workload import measure

brokers, topic, _ = sys.argv[1:]
numbers = itertools.count(1)


def measured(message):
    if (seen := next(numbers)) % 1000 == 0:
        print(seen, flush=True)
    at, city, segment, diverged, entropy = measure(orjson.loads(message.value))
    return f"{city}/{segment}", (datetime.fromtimestamp(at, UTC), diverged, entropy)


def fold(sums, each):
    return sums[0] + 1, sums[1] + each[1], sums[2] + each[2]


flow = Dataflow("sums")
keyed = op.map("measure", op.input("orders", flow, KafkaSource([brokers], [topic], batch_size=2000)), measured)
clock = EventClock(lambda each: each[0], wait_for_system_duration=timedelta(seconds=5))
minutes = TumblingWindower(timedelta(minutes=1), datetime(2020, 1, 1, tzinfo=UTC))
windows = fold_window("minutes", keyed, clock, minutes, lambda: (0, 0, 0.0), fold, lambda a, _: a, ordered=False)
op.inspect("done", windows.down, lambda *_: None)
cli_main(flow)

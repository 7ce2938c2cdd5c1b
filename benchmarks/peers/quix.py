"""A Quix Streams tumbling window.  Usage: BROKERS TOPIC STATE_FOLDER

Events are keyed by slice, so it needs no repartitioning. It prints how many events it has summed.
"""

import sys
import uuid

from quixstreams import Application
from quixstreams.dataframe.windows import Count, Sum

from benchmarks.workload import measure

brokers, topic_name, state = sys.argv[1:]
app = Application(
    brokers, consumer_group=f"quix-{uuid.uuid4().hex}", auto_offset_reset="earliest", state_dir=state, loglevel="ERROR"
)
topic = app.topic(topic_name)
seen = 0


def measured(event):
    global seen
    seen += 1
    if seen % 1000 == 0:
        print(seen, flush=True)
    *_, diverged, entropy = measure(event)
    return {"diverged": int(diverged), "entropy": entropy}


windows = app.dataframe(topic).apply(measured).tumbling_window(60_000)
windows.agg(evaluated=Count(), diverged=Sum("diverged"), entropy=Sum("entropy")).final()
app.run()

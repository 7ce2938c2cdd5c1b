"""The floor: orjson and a dict. It checks nothing and stores nothing.  Usage: FILE"""

import sys
from collections import defaultdict
from pathlib import Path

import orjson

from benchmarks.workload import measure

windows = defaultdict(lambda: [0, 0, 0.0])
with Path(sys.argv[1]).open("rb") as lines:
    for line in lines:
        at, city, segment, diverged, entropy = measure(orjson.loads(line))
        sums = windows[at // 60, city, segment]
        sums[0] += 1
        sums[1] += diverged
        sums[2] += entropy
print(orjson.dumps([sum(column) for column in zip(*windows.values(), strict=True)]).decode())

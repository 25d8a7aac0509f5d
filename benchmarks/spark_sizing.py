"""What one stream costs in time, memory and writes as its history grows.

python -m benchmarks.spark_sizing
"""

import argparse
import time
import tracemalloc
from collections import Counter

from edmstream import state
from edmstream.patches import Patches
from edmstream.service.records import Entry
from edmstream.service.settings import StreamSettings
from edmstream.service.stream import Stream
from edmstream.signals import lorenz, with_noise

HISTORIES = (1000, 10_000, 100_000)
BATCHES = (1, 60, 1000)


def feed(stream, values, count):
    """CPU microseconds for each of the next `count` readings."""
    first, counts, started = stream.monitor.count, Counter(), time.process_time()
    for at in range(first, first + count):
        stream.take(Entry("feed", 0.0, values[at], None, 1_700_000_000 + at), counts, 0.0)
    return 1e6 * (time.process_time() - started) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not needed: the feed is generated")
    parser.parse_args()
    values = with_noise(lorenz(HISTORIES[-1] + 3000), 0.01).tolist()
    feed(Stream("feed", StreamSettings()), values, 3000)  # compiles
    Patches([]).patch(b"")
    stream = Stream("feed", StreamSettings())
    for history in HISTORIES:
        feed(stream, values, history - stream.monitor.count)
        saved = state.dumps(stream)
        stored = [Patches([]).patch(saved)[0]]
        tracemalloc.start()
        copy = state.loads(saved, Stream)
        memory = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        print(f"history {history:,}: saved {len(saved) / 1e6:.2f} MB, loaded {memory / 1e6:.2f} MB")
        for size in BATCHES:
            started = time.process_time()
            patches = Patches(stored)
            copy = state.loads(patches.latest, Stream)
            feed(copy, values, size)
            patch, _ = patches.patch(state.dumps(copy))
            spent = 1000 * (time.process_time() - started)
            print(
                f"  batch of {size:,}: {len(patch) / 1000:.0f} kB written, {spent:.0f} ms from load to save"
            )
        print(f"  kept in memory: {feed(stream, values, 2000):.0f} us a reading")


if __name__ == "__main__":
    main()

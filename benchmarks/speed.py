"""The forecasters' speed, memory and pauses, beside kEDM, pyEDM, ClaSS and FAISS, on one thread.

python -m benchmarks.speed [stream] [detectors] [noise] [horizon] [replay] [memory] [pauses]
"""

import os

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")

import ctypes
import itertools
import sys
import time
from functools import cache

import faiss
import kedm
import numpy as np
import pandas as pd
import pyEDM

from edmstream import AutoEDM, Monitor, Simplex, SMap
from edmstream.signals import lorenz, with_noise

E = 4
ROUNDS = 9


@cache
def feed():
    return with_noise(lorenz(1_010_000, seed=7), 0.01, seed=7)


def race(steps, calls):
    """Median microseconds a call of each step. They take turns, so a busy machine slows all alike."""
    times = np.empty((ROUNDS + 1, len(steps)))
    for turn, (column, step) in itertools.product(range(ROUNDS + 1), enumerate(steps)):
        started = time.perf_counter()
        for _ in range(calls[column]):
            step()
        times[turn, column] = 1e6 * (time.perf_counter() - started) / calls[column]
    return np.median(times[1:], axis=0)


def ours(model, ys, history, horizon=1):
    """`learn_one` and `forecast`, after `history` readings."""
    model.learn_many(ys[:history])
    rest = iter(ys[history:][:10_000].tolist())

    def step():
        model.learn_one(next(rest))
        model.forecast(horizon)

    return step


def monitored(ys, history):
    monitor = Monitor()
    monitor.replay(ys[:history])
    rest = iter(ys[history:][:10_000].tolist())
    return lambda: monitor.update(next(rest))


def theirs(method, history, **options):
    library = feed()[:history].astype(np.float32)
    return lambda: method(library, library[-E:], target=library, E=E, tau=1, Tp=1, **options)


def stream():
    print(f"Microseconds a reading, noisy Lorenz, E={E}")
    for history in (1000, 10_000, 100_000, 1_000_000):
        calls, slow = min(history // 100, 500), max(2, min(50, 500_000 // history))
        simplex = ours(Simplex(E, capacity=None), feed(), history), theirs(kedm.simplex, history)
        smap = ours(SMap(E, capacity=None), feed(), history), theirs(kedm.smap, history, theta=2.0)
        rows = {"Simplex": race(simplex, (calls, slow)), "SMap": race(smap, (slow, slow))}
        if history in (10_000, 100_000):
            steps = (ours(AutoEDM(), feed(), history), monitored(feed(), history), smap[1])
            *own, peer = race(steps, (256, 256, slow))
            rows |= {"AutoEDM": (own[0], peer), "Monitor": (own[1], peer)}
        for name, (own, peer) in rows.items():
            print(f"{history:>10,} {name:8} {own:8.1f}   kEDM {peer:8.1f}   {peer / own:6.1f}x")


def detectors():
    from claspy.streaming.segmentation import StreamingClaSPSegmentation

    print("Microseconds a reading at 10,000 history")
    segmenter, rest = StreamingClaSPSegmentation(n_warmup=500), iter(feed()[:20_000].tolist())
    for y in itertools.islice(rest, 10_000):
        segmenter.update(y)
    steps = (
        monitored(feed(), 10_000),
        lambda: segmenter.update(next(rest)),
        theirs(kedm.smap, 10_000, theta=2.0),
    )
    own, *peers = race(steps, (256, 256, 50))
    for name, peer in zip(("ClaSS", "kEDM S-map"), peers, strict=True):
        print(f"   Monitor {own:7.1f}   {name} {peer:7.1f}   {peer / own:6.1f}x")


def noise():
    print("Microseconds a reading, white noise, E=10")
    ys = np.random.default_rng(0).normal(size=110_000)
    for history in (10_000, 100_000):
        states = np.lib.stride_tricks.sliding_window_view(ys, 10).astype(np.float32)
        flat = faiss.IndexFlatL2(10)
        flat.add(states[:history])
        queries = iter(states[history:, None])
        steps = (ours(Simplex(10), ys, history), lambda flat=flat, rest=queries: flat.search(next(rest), 11))
        own, peer = race(steps, (100, 100))
        print(f"{history:>10,} Simplex {own:7.1f}   flat FAISS {peer:7.1f}   {own / peer:.2f} of its time")
    print("Microseconds for Monitor.update at 10,000 and 100,000 history")
    feeds = {f"Lorenz, {share:.0%} noise": with_noise(feed()[:110_000], share) for share in (0.1, 0.3)}
    for name, values in (feeds | {"white noise": ys}).items():
        short, long = race([monitored(values, history) for history in (10_000, 100_000)], (256, 256))
        print(f"{name:>20} {short:7.1f} {long:7.1f}   {long / short:.2f}x")


def horizon():
    print("Microseconds a reading at 10,000 history, by horizon")
    for ahead in (1, 10, 48):
        models = (Simplex(E), SMap(E), AutoEDM(ahead))
        times = race([ours(model, feed(), 10_000, ahead) for model in models], (40,) * 3)
        print(f"{ahead:>10} Simplex {times[0]:7.1f}   SMap {times[1]:7.1f}   AutoEDM {times[2]:7.1f}")


def replay():
    print("Microseconds a forecast over 100,000 points")
    ys, frame = feed()[:100_000], pd.DataFrame({"y": feed()[:200_000]})
    single = ys.astype(np.float32)
    library, later = [1, 100_000], [100_001, 200_000]
    runs = {
        "Simplex.replay": (lambda: Simplex(E).replay(ys), len(ys)),
        "kEDM, fixed library": (lambda: kedm.simplex(single, single[-1000:], E=E, tau=1, Tp=1), 1000),
        "pyEDM, fixed library": (
            lambda: pyEDM.Simplex(frame, "y", "y", library, later, E, noTime=True),
            len(ys),
        ),
    }
    Simplex(E).replay(ys[:5000])
    for name, (run, forecasts) in runs.items():
        started = time.process_time()
        run()
        print(f"{name:>22} {1e6 * (time.process_time() - started) / forecasts:7.1f}")


class Heap(ctypes.Structure):
    """glibc's mallinfo2, which also sees what FAISS allocates."""

    _fields_ = tuple((f"field{i}", ctypes.c_size_t) for i in range(10))


def allocated():
    library = ctypes.CDLL(None)
    library.mallinfo2.restype = Heap
    heap = library.mallinfo2()
    return heap.field4 + heap.field7  # mapped blocks, and blocks in use


def memory():
    print("Bytes a state at the default capacity: the most in each further 100,000 readings")
    Simplex(E).replay(feed()[:100])
    before, model, sizes = allocated(), Simplex(E), []
    for start in range(0, 500_000, 5000):
        for y in feed()[start : start + 5000].tolist():
            model.learn_one(y)
        sizes.append((allocated() - before) / model.capacity)
    print("   Simplex", np.reshape(sizes, (5, -1)).max(axis=1).round())


def pauses():
    print("The longest update in milliseconds, over 160,000 readings at the default capacity")
    for name, model in [("Simplex", Simplex(E)), ("AutoEDM", AutoEDM())]:
        monitor, longest = Monitor(model), 0.0
        monitor.replay(feed()[:1000])
        for y in feed()[1000:160_000].tolist():
            started = time.perf_counter()
            monitor.update(y)
            longest = max(longest, time.perf_counter() - started)
        print(f"   Monitor({name}) {1e3 * longest:.0f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (stream, detectors, noise, horizon, replay, memory, pauses)}
    for name in sys.argv[1:] or parts:
        parts[name]()

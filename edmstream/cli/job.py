"""The work of ``edmstream run``: readings in, lines out, and state kept through any ending."""

import copy
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any, BinaryIO

from edmstream import state
from edmstream.cli.display import Display
from edmstream.cli.settings import check_saved, new_monitor
from edmstream.cli.terminal import say
from edmstream.io.feed import Feed
from edmstream.io.table import Table
from edmstream.io.writers import csv_header, csv_line, json_line
from edmstream.monitor import Monitor
from edmstream.times import counted

MAX_STREAMS = 10_000
_SAVE_EVERY = 60.0  # seconds


class SavedStreams(state.Stateful):
    """The state file of a long table. That of a single stream is a plain monitor's."""

    def __init__(self, blank: Monitor, monitors: dict[str | None, Monitor]) -> None:
        self.blank = blank  # copied for each new stream
        self.monitors = monitors


class Job:
    """One run over `feed`."""

    def __init__(
        self,
        table: Table,
        feed: Feed,
        settings: Mapping[str, Any],
        saved: Path | None,
        out: Path | None,
        form: str | None,
    ) -> None:
        self._table, self._feed, self._saved = table, feed, saved
        self._out = None if str(out) == "-" else out
        self._csv = (form or (out.suffix[1:].lower() if out else "")) == "csv"
        self._silent = sys.stdout.isatty() and not form and not out
        self._check_paths()
        self._blank = new_monitor(settings)
        self._monitors: dict[str | None, Monitor] = {}
        if saved and saved.exists():
            self._load(saved)
            check_saved(self._blank, settings, str(saved))
        if self._blank.false_alarm_seconds and not (feed.time or self._blank.clock.every):
            raise ValueError("a duration in --false-alarm-every needs a time column, or --every")
        self._catching_up = set(self._monitors)
        self._repeated = self._late = 0
        self._answering = self._updating = False
        self._stop = 0

    def run(self) -> None:
        """Answer every reading. The state is saved however the run ends, unless a monitor itself fails."""
        display = Display(self._table, self._feed, lines_on_stdout=not self._silent and not self._out)
        with suppress(BrokenPipeError):
            try:
                with self._signals(), self._output() as output, display:
                    self._answer(output, display)
            except KeyboardInterrupt:
                self._stop = self._stop or signal.SIGINT
            finally:
                if not self._updating:
                    self._save()
            display.summarise(self._monitors, hint=self._silent)
            remarks = self._remarks()
            if remarks and not self._stop:
                say("; ".join(remarks))
        if self._stop:
            sys.exit(128 + self._stop)

    def _answer(self, output: BinaryIO | None, display: Display) -> None:
        line, monitors, live = csv_line if self._csv else json_line, self._monitors, self._table.live
        save_at = monotonic() + _SAVE_EVERY
        for stream, y, x, time in self._feed:
            monitor = monitors.get(stream) or self._begin(stream)
            if stream in self._catching_up:
                if time is not None and monitor.clock.has_passed(time):
                    self._repeated += 1
                    if live and self._repeated == 1:
                        say(f"skipping rows until their times pass those already in {self._saved}")
                    continue
                self._catching_up.remove(stream)
            self._answering = self._updating = True
            step = monitor.update(y, x, time)
            self._updating = False
            self._late += step.status == "late"
            if output:
                output.write(line(step, stream))
                if live:
                    output.flush()
            display.show(step, stream)
            self._answering = False
            if self._stop:
                return
            if self._saved and monotonic() > save_at:
                if output:
                    output.flush()
                self._save()
                save_at = monotonic() + _SAVE_EVERY

    def _begin(self, stream: str | None) -> Monitor:
        if len(self._monitors) >= MAX_STREAMS:
            raise ValueError(f"column {self._feed.stream!r} names more than {MAX_STREAMS:,} streams")
        monitor = self._monitors[stream] = copy.deepcopy(self._blank)
        return monitor

    @contextmanager
    def _signals(self) -> Iterator[None]:
        """Let Ctrl-C and SIGTERM stop the run between readings, not inside one, unless they are repeated."""

        def stop(number: int, _: object) -> None:
            again, self._stop = self._stop, number
            if again or not self._saved or not self._answering:
                raise KeyboardInterrupt

        earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    @contextmanager
    def _output(self) -> Iterator[BinaryIO | None]:
        if self._silent:
            yield None
            return
        # A resumed run adds to its earlier output.
        adding = bool(self._monitors and self._out and self._out.exists() and self._out.stat().st_size)
        where = self._out or sys.stdout.fileno()
        with open(where, "ab" if adding else "wb", closefd=bool(self._out)) as output:
            if self._csv and not adding:
                output.write(csv_header(self._blank.horizon, streams=self._feed.stream is not None))
            yield output

    def _check_paths(self) -> None:
        named = [path for path in (self._out, self._saved) if path]
        for path in named:
            self._table.check_output(path)
        if len({path.resolve() for path in named}) < len(named):
            raise ValueError("--out and --state name the same file")
        if self._saved and not os.access(self._saved.resolve().parent, os.W_OK):
            raise ValueError(f"the folder of {self._saved} does not exist, or cannot be written to")

    def _load(self, path: Path) -> None:
        if self._feed.stream is None:
            self._blank = self._monitors[None] = Monitor.load(path)
        else:
            streams = state.load(path, SavedStreams)
            self._blank, self._monitors = streams.blank, streams.monitors

    def _save(self) -> None:
        if self._saved and self._monitors:
            state.save(self._monitors.get(None) or SavedStreams(self._blank, self._monitors), self._saved)

    def _remarks(self) -> list[str]:
        remarks = self._feed.remarks()
        if self._feed.newest_first:
            remarks.append("the file is sorted newest first, and was read oldest first")
        if self._repeated:
            remarks.append(f"{counted(self._repeated, 'row')} skipped as already in {self._saved}")
        if self._late:
            remarks.append(f"{counted(self._late, 'reading')} with a repeated or earlier stamp not learned")
        return remarks

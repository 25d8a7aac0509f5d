"""Tells a message that was delivered twice from a new one, through wraps and restarts of its counter."""

import math
import zlib
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from edmstream.state import Stateful

WINDOW = 10_000

_OPENING = 32
_LOW = 0xFFFFFFFF
_WRAPS = (1 << 8, 1 << 15, 1 << 16, 1 << 31, 1 << 32, 1 << 63, 1 << 64)
_LONGEST_GAP = 1 << 24  # a counter that leaps further has started again
_encode: Callable[[Any], bytes] = msgspec.msgpack.Encoder().encode


class Repeats(Stateful):
    """Fingerprints of one sender's latest readings, in order.

    A counter alone cannot tell a reboot from a second delivery, so the content is compared too.

    Attributes
    ----------
    missed, restarted
        About the latest new reading: how many numbers its counter skipped, and whether it started again.

    Examples
    --------
    >>> repeats = Repeats()
    >>> [repeats.is_new(seq, None, value) for seq, value in [(0, 3.1), (1, 2.7), (0, 3.1), (0, 9.9)]]
    [True, True, False, True]
    """

    def __init__(self) -> None:
        self.missed, self.restarted = 0, False
        self._marks = np.zeros(16, np.int64)  # a ring; the high half is of seq or time, the low of content
        self._count = 0
        self._seq: int | None = None
        self._wrap = 0
        self._latest = -math.inf
        self._opening: list[int] = []  # the first marks of all
        self._follows = -1  # while a run is delivered again: the number of the reading expected next
        self._rerun = 0  # how many of the opening have just come again

    def is_new(self, seq: int | None, moment: float | None, content: object) -> bool:
        """Whether this reading has not been seen, in which case it is remembered."""
        mark = zlib.crc32(_encode(content))
        ahead = 1 if seq is None or seq - 1 == self._seq else self._ahead(seq)
        if moment is not None:
            mark |= zlib.crc32(_encode(moment)) >> 1 << 32
            # A fast sender with a coarse clock gives equal readings equal times.
            counted = seq is not None and ahead == 1 and moment == self._latest
            repeat = moment <= self._latest and not counted and self._repeats_time(mark)
        else:
            assert seq is not None
            mark |= (seq & _LOW >> 1) << 32
            repeat = self._repeats_seq(ahead, mark)
        if repeat:
            return False
        self._remember(mark)
        self.missed, self.restarted = ahead - 1 if ahead else 0, not ahead
        if moment is not None and moment > self._latest:
            self._latest = moment
        if seq is not None:
            if seq == 0 and self._seq is not None and self._seq + 1 in _WRAPS:
                self._wrap = self._seq + 1
            self._seq = seq
        return True

    def _repeats_time(self, mark: int) -> bool:
        if self._rerun < len(self._opening) and mark == self._opening[self._rerun]:
            self._rerun += 1
            return True
        # A feed sent again from its start is known past the window, unless a clock reset could look the same.
        if self._rerun == _OPENING and len({each & _LOW for each in self._opening}) > _OPENING // 4:
            return True
        return bool((self._marks[: self._count] == mark).any())

    def _repeats_seq(self, ahead: int, mark: int) -> bool:
        if 0 <= self._follows < self._count and self._marks[self._follows % WINDOW] == mark:
            self._follows += 1
            return True
        if ahead == 1 and not 0 < self._wrap <= WINDOW:
            return False
        marks = self._marks[: self._count]
        (found,) = np.nonzero(marks == mark)
        if not len(found):
            return False
        # A value that the sensor often gives may meet the same number again, a lap or a reboot later.
        if ahead > 0 and np.count_nonzero(marks & _LOW == mark & _LOW) > 1:
            return False
        self._follows = self._count - int(((self._count - 1 - found) % WINDOW).min())
        return True

    def _ahead(self, seq: int) -> int:
        """How far the counter has moved on, or 0 if it has not."""
        if self._seq is None:
            return 1
        if self._seq < seq:
            behind = self._wrap // 2 < seq - self._seq and seq < self._wrap
            return 0 if behind or seq - self._seq > _LONGEST_GAP else seq - self._seq
        if self._seq < self._wrap and 0 < (lap := seq + self._wrap - self._seq) < min(self._wrap // 2, 128):
            return lap
        # The first wrap, of a counter that is signed or leaves out 0 as well.
        return int(self._seq + 1 in _WRAPS and seq in (0, 1, -self._seq - 1))

    def _remember(self, mark: int) -> None:
        if self._count == len(self._marks) < WINDOW:
            self._marks = np.resize(self._marks, min(2 * self._count, WINDOW))
        self._marks[self._count % WINDOW] = mark
        if self._count < _OPENING:
            self._opening.append(mark)
        self._count += 1
        self._follows, self._rerun = -1, 0

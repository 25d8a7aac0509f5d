"""Finds how often a stream is read, from the intervals between its stamps."""

from edmstream.state import Stateful
from edmstream.times import largest_unit

MONTH = 2_629_746.0  # the mean Gregorian month, in seconds

_REVIEW_EVERY = 16
_REMEMBERED = 64


class Cadence(Stateful):
    """The usual interval between readings, in the clock's ticks, through jitter, gaps and a change of rate.

    `spacing` is 0 until an interval has been seen. `months` is not 0 where it follows the calendar.
    An `irregular` stream, such as a sensor that reports on change, has only a typical interval.
    """

    def __init__(self, second: float) -> None:
        self.second = second  # ticks in a second; 0 where stamps are bare numbers
        self.spacing = 0.0
        self.months = 0
        self.irregular = False
        self._intervals: list[float] = []
        self._seen = 0

    @property
    def settled(self) -> bool:
        """Whether enough intervals have been seen to tell jitter from a gap."""
        return self._seen >= _REVIEW_EVERY // 2

    def add(self, interval: float) -> bool:
        """Take an interval, and say whether it showed that the rate has changed for good."""
        intervals = self._intervals
        # Sharing one float keeps a regular stream's list small.
        intervals.append(self.spacing if interval == self.spacing else interval)
        self._seen += 1
        if self._seen > _REVIEW_EVERY and self._seen % _REVIEW_EVERY:
            return False
        del intervals[:-_REMEMBERED]
        recent = sorted(intervals[-_REVIEW_EVERY:])
        if recent[0] == recent[-1] == self.spacing:
            return False
        median = recent[(len(recent) - 1) // 2]
        if self._seen <= _REVIEW_EVERY:
            self._refine(median)
            return False
        agreeing = sum(abs(each - median) <= 0.15 * median for each in recent)
        changed = agreeing >= 0.75 * len(recent) and not 0.8 <= median / self.spacing <= 1.24
        if changed:
            del intervals[:-_REVIEW_EVERY]
        ordered = sorted(intervals)
        typical = ordered[(len(ordered) - 1) // 2]
        # Gaps only lengthen intervals, so many short and unequal ones mean that there is no grid.
        self.irregular = len({each for each in ordered if each < 0.4 * typical}) > max(3, len(ordered) / 12)
        self._refine(typical if changed or self.irregular else self.spacing)
        return changed

    def _refine(self, rough: float) -> None:
        single = sorted(each for each in self._intervals if 0.4 * rough < each < 1.6 * rough)
        if not single:
            return
        median = single[len(single) // 2]
        share = single.count(median) / len(single)
        length = median / self.second if self.second else 0.0
        months = round(length / MONTH)
        # Calendar months differ in length; a feed read every 28 or 30 days does not.
        by_calendar = abs(length - months * MONTH) < 2.5 * 86_400 and (share < 0.9 or len(single) < 8)
        self.months = months if by_calendar else 0
        if self.months:
            self.spacing = months * MONTH * self.second
        elif share > 0.5:
            self.spacing = median
        else:  # the jitter of consecutive intervals cancels in their mean
            mean = sum(single) / len(single)
            unit = largest_unit(length)[1] * self.second or 1.0
            self.spacing = float(f"{mean / unit:.3g}") * unit

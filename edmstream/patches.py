"""Stores successive versions of a saved state as patches, each holding only the bytes that are new.

A state is cut into pages at places that its content decides, so a growing or sliding array leaves the
pages around it as they were. A patch holds the pages not yet stored, and the order of all that are in use.
"""

import zlib
from collections.abc import Iterable
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from edmstream.jit import Ints, kernel
from edmstream.state import StateError

VERSION = 1

_SHORTEST, _LONGEST = 256, 1536  # bytes in a page
_BASE, _LOW = 1_664_525, 0xFFFFFFFF
_LEAVING = pow(_BASE, _SHORTEST + 1, _LOW + 1)
_MOST_WASTE = 2  # what is stored may reach this many times the state's size
_decode = msgspec.msgpack.Decoder(tuple[list[bytes], bytes]).decode


class Patches:
    """The patches stored so far, oldest first.

    Attributes
    ----------
    latest
        The state that the last patch gave, or None if there is none.

    Examples
    --------
    >>> old = np.random.default_rng(0).bytes(100_000)
    >>> new = old[:50_000] + b"one more reading" + old[50_000:]
    >>> first, _ = Patches([]).patch(old)
    >>> second, replaces = Patches([first]).patch(new)
    >>> len(second) < 5000, replaces, Patches([first, second]).latest == new
    (True, False, True)
    """

    def __init__(self, stored: Iterable[bytes], source: str = "the saved state") -> None:
        self.latest: bytes | None = None
        self._pages: list[bytes] = []
        self._size, order = 0, None
        try:
            for patch in stored:
                if patch[0] > VERSION:
                    raise StateError(f"{source} comes from a newer release: upgrade edmstream")
                pages, order = _decode(memoryview(patch)[1:])
                self._pages += pages
                self._size += len(patch)
            if order is not None:
                numbers = np.frombuffer(zlib.decompress(order), "<i4").cumsum().tolist()
                self.latest = b"".join([self._pages[number] for number in numbers])
        except (msgspec.DecodeError, zlib.error, IndexError) as error:
            raise StateError(f"{source} is damaged: {error!r}") from error

    def patch(self, data: bytes) -> tuple[bytes, bool]:
        """The patch that makes `data` the latest, and whether it replaces the stored ones or follows them."""
        cuts = np.zeros(len(data) // _SHORTEST + 2, np.int64)
        count = _find_cuts(np.frombuffer(data, np.uint8), cuts)
        replaces = not self._pages or self._size > _MOST_WASTE * len(data)
        known = {} if replaces else {page: number for number, page in enumerate(self._pages)}
        stored = len(known)
        numbers = [
            known.setdefault(data[start:stop], len(known)) for start, stop in pairwise(cuts[:count].tolist())
        ]
        order = zlib.compress(np.diff(numbers, prepend=0).astype("<i4").tobytes())
        return bytes([VERSION]) + msgspec.msgpack.encode((list(known)[stored:], order)), replaces


@kernel
def _find_cuts(data: NDArray[np.uint8], cuts: Ints) -> int:
    """Fill `cuts`, which starts with 0, and return how many there are.

    A page ends where the hash of its last bytes is least. A fixed threshold would find no cut in the
    few patterns that an on/off sensor makes.
    """
    count, start = 1, 0
    while start + _LONGEST < len(data):
        rolling, least, cut = 0, _LOW, 0
        for at in range(start, start + _SHORTEST):
            rolling = (rolling + data[at]) * _BASE & _LOW
        for at in range(start + _SHORTEST, start + _LONGEST):
            rolling = ((rolling + data[at]) * _BASE - data[at - _SHORTEST] * _LEAVING) & _LOW
            if rolling <= least:
                least, cut = rolling, at + 1
        start = cuts[count] = cut
        count += 1
    cuts[count] = len(data)
    return count + 1

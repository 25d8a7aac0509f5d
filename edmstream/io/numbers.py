"""Numbers as loggers and spreadsheets write them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_MISSING = {"", "-", "--", "---", "?", ".", "na", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "none", "nil"}
_MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "nat"}
_TRUTH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}
_NUMBER = re.compile(
    r"(?P<sign>[-+(]?)[$€£]?(?P<digits>[.,]?\d(?:[\d.,]|[ '\u2019](?=\d{3}))*)(?P<power>[eE][-+]?\d+)?"
    r"(?P<close>[-)]?) ?(?P<unit>(?:[^\W\d_]|[%°$€£])(?:[^\s\d.,:;|]|(?<=[msO])[23]){0,11})?"
)
_GROUPED = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([, '\u2019]\d{3})+)(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([. '\u2019]\d{3})+)(,\d*)?"),
}
_LONGEST = 400


class AmbiguousError(ValueError):
    """A cell could be read in two ways, and nothing in the table says which."""


def is_missing(cell: str) -> bool:
    """Whether `cell` is empty, or a usual mark of no value."""
    return cell.strip().casefold() in _MISSING


def is_number(cell: str) -> bool:
    """Whether `cell` is a number under either decimal mark."""
    match = _match(cell)
    if match:
        return bool(_marks(match["digits"]))
    return cell.strip().casefold().lstrip("+-") in ("inf", "infinity", *_TRUTH)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of `cells` can only be read with, if any show one."""
    votes = [
        marks for match in filter(None, map(_match, cells)) if len(marks := _marks(match["digits"])) == 1
    ]
    return max(".,", key=votes.count) if votes else None


class NumberReader:
    """Reads one column. `sample` settles its unit; without `decimal`, the first clear cell settles that.

    Attributes
    ----------
    units
        The units in the sample's cells and their counts, the commonest first. Only that one is read.

    Examples
    --------
    >>> read = NumberReader(["1.234,5 kW", "7 kW"], decimal=",").read
    >>> read("2.000 kW"), read("N/A"), read("900 W")
    (2000.0, nan, None)
    """

    def __init__(
        self, sample: Iterable[str], decimal: str | None = None, point_is_usual: bool = True
    ) -> None:
        matches = [match for match in map(_match, sample) if match and _marks(match["digits"])]
        units = [match["unit"] for match in matches if match["unit"]]
        self.units = Counter(units if 2 * len(units) > len(matches) else ()).most_common()
        self._decimal, self._unit = decimal, self.units[0][0] if self.units else None
        # 987 beside 1.234 may be thousands; a column of nothing but 1.234 and 0.987 is not.
        doubtful = not point_is_usual and any(re.fullmatch(r"\d{3}", match["digits"]) for match in matches)
        self._plain = self._decimal == "." or (self._decimal is None and not doubtful)

    def read(self, cell: str) -> float | None:
        """The number in `cell`, NaN if it is marked as missing, or None if it cannot be read."""
        try:
            if self._plain or "." not in cell:
                return float(cell.replace(",", ".") if self._decimal == "," else cell)
        except ValueError:
            pass
        match = _match(cell)
        if not match:
            return math.nan if is_missing(cell) else _TRUTH.get(cell.strip().casefold())
        digits, marks = match["digits"], _marks(match["digits"])
        if self._decimal is None and len(marks) == 1:
            self._decimal, self._plain = marks, marks == "."
        if self._decimal is None and marks and re.search("[.,]", digits):
            raise AmbiguousError(
                f"{cell.strip()!r} may have a decimal or a thousands mark: pass --decimal . or --decimal ,"
            )
        mark = self._decimal or "."
        balanced = (match["sign"] == "(") == (match["close"] == ")")
        if mark not in marks or not balanced or match["unit"] not in (None, self._unit):
            return None
        number = float(re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + (match["power"] or ""))
        return -number if match["sign"] == "-" or match["close"] else number


def _match(cell: str) -> re.Match[str] | None:
    if len(cell) > _LONGEST:
        return None
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-"))


def _marks(digits: str) -> str:
    """The decimal marks under which `digits` make a number."""
    return "".join(mark for mark, pattern in _GROUPED.items() if pattern.fullmatch(digits))

"""What the watch reports."""

from typing import Any, NamedTuple


class Finding(NamedTuple):
    """An alert before it is placed in time. `age` counts steps from its estimated onset to now."""

    kind: str
    age: int
    evidence: dict[str, Any]
    message: str

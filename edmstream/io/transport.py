"""What every source and every sink offers."""

import abc
from collections.abc import Callable
from threading import Event
from typing import TypeAlias

from edmstream.io.messages import Message

Acknowledge: TypeAlias = Callable[[], None]
# Takes messages, and what to call once they are on disk. It blocks while the taker is full.
Offer: TypeAlias = Callable[[list[Message], Acknowledge | None], None]


class Source(abc.ABC):
    """Where messages come from. Making one claims its address, so that a mistake shows at once."""

    connected = True

    @abc.abstractmethod
    def run(self, offer: Offer, stopping: Event) -> None:
        """Offer messages until there can be no more, or `stopping` is set and those received are offered."""

    def close(self) -> None:  # noqa: B027
        """Let go, after the last acknowledgement."""


class Sink(abc.ABC):
    """Where lines of JSON go. One thread uses it. Any method may block, or raise OSError."""

    def wait_for_receiver(self) -> None:  # noqa: B027
        """Block until someone is listening, where lines would otherwise be dropped."""

    def resume(self, mark: int) -> None:  # noqa: B027
        """Hear that the lines after the `confirm` that gave `mark` are about to be sent again."""

    @abc.abstractmethod
    def send(self, lines: bytes) -> None:
        """Start to deliver whole lines."""

    @abc.abstractmethod
    def confirm(self) -> int:
        """Wait until what was sent would outlive this process, and return a mark for `resume`."""

    def close(self) -> None:  # noqa: B027
        """Let go."""

"""A capacity pool: slots that orders fill and finished trips give back."""

from collections import Counter


class Pool:
    """Counts trips by the minute in which they end, so its memory does not grow with its size."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._booked = 0
        self._ending: Counter[int] = Counter()

    @property
    def load(self) -> float:
        """The share of slots taken; 1 when full or overbooked."""
        return min(self._booked * 100 // self._size, 100) / 100

    def book(self, until: int, slots: int = 1) -> None:
        self._booked += slots
        self._ending[until] += slots

    def cancel(self, until: int) -> None:
        self.book(until, -1)

    def release(self, minute: int) -> None:
        self._booked -= self._ending.pop(minute, 0)

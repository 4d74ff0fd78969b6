"""Suppresses each input until it has been observed at rest."""

from collections.abc import Hashable, Mapping

# An input that starts at its limit may be a trigger that is mapped as a stick. That passes through
# zero when pulled, so it must stay there for this many seconds.
_DWELL_SECONDS = 0.25
LIMIT = 0.99


class RestFilter[KeyT: Hashable]:
    """Tracks the inputs of one device, from its first message.

    Attributes:
        suppressed: The inputs that have not yet been at rest.
    """

    def __init__(self, first_values: Mapping[KeyT, float], dead_zone: float) -> None:
        self._dead_zone = dead_zone
        self._dwell_times = {
            key: _DWELL_SECONDS if abs(value) >= LIMIT else 0.0
            for key, value in first_values.items()
        }
        self._rest_start_times: dict[KeyT, float] = {}
        self.suppressed = set(first_values)

    def apply(self, values: Mapping[KeyT, float], now: float) -> dict[KeyT, float]:
        """Record one message's values, and return them with 0 for each suppressed input."""
        for key in list(self.suppressed):
            if abs(values[key]) > self._dead_zone:
                self._rest_start_times.pop(key, None)
            elif now - self._rest_start_times.setdefault(key, now) >= self._dwell_times[key]:
                self.suppressed.remove(key)
        return {key: 0.0 if key in self.suppressed else value for key, value in values.items()}

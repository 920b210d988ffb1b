"""Count what would cost time on a GPU, so that tests can put a bound on it."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Transfers:
    """Copies in one direction between the host and the device."""

    count: int = 0
    bytes: int = 0

    def add(self, size: int) -> None:
        self.count += 1
        self.bytes += size


@dataclass
class Counters:
    """Launches by kernel name, and transfers, since the last reset."""

    launches: Counter[str] = field(default_factory=Counter)
    to_device: Transfers = field(default_factory=Transfers)
    to_host: Transfers = field(default_factory=Transfers)

    def reset(self) -> None:
        self.launches, self.to_device, self.to_host = Counter(), Transfers(), Transfers()


counters = Counters()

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
    """What has happened since the last reset.

    `launches` counts raw kernels, and `operations` the array operations that write to the device,
    each by name. CuPy launches at least one kernel or fill for an operation, and for some several.
    """

    launches: Counter[str] = field(default_factory=Counter)
    operations: Counter[str] = field(default_factory=Counter)
    to_device: Transfers = field(default_factory=Transfers)
    to_host: Transfers = field(default_factory=Transfers)
    synchronisations: int = 0

    @property
    def waits(self) -> int:
        """How often the host has waited for the device, as it does for every copy to the host."""
        return self.synchronisations + self.to_host.count

    def reset(self) -> None:
        vars(self).update(vars(Counters()))


counters = Counters()

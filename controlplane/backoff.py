"""How long to wait before a retry. The supervisor uses this, so it imports no Django."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Backoff:
    # In seconds, after the first failure in a row, the second and so on. The last one repeats.
    delays: tuple[int, ...]

    @classmethod
    def doubling(cls, first: int, longest: int) -> "Backoff":
        doubled = (first * 2**n for n in range(longest.bit_length()))
        return cls((*(delay for delay in doubled if delay < longest), longest))

    def seconds_after(self, failures: int) -> int:
        """Returns the delay after this many failures in a row, which is 0 before the first."""
        return self.delays[min(failures, len(self.delays)) - 1] if failures > 0 else 0

"""How fine the history is, and for how long."""

from dataclasses import dataclass

MINUTE, HOUR, DAY = 60, 3600, 86400


@dataclass(frozen=True)
class Tier:
    # The seconds that a point covers. Each tier's is a multiple of the one before.
    step: int
    keep: int

    def start_of(self, moment: float) -> int:
        """Return the start of the period that contains the moment."""
        return int(moment // self.step * self.step) if self.step else int(moment)


RAW = Tier(step=0, keep=2 * HOUR)
MINUTES = Tier(step=2 * MINUTE, keep=25 * HOUR)
HOURS = Tier(step=HOUR, keep=31 * DAY)
DAYS = Tier(step=DAY, keep=367 * DAY)
TIERS = (RAW, MINUTES, HOURS, DAYS)

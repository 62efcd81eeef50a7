"""Tells a member that is catching up from one that is steadily behind, and from one that is stuck."""

from dataclasses import dataclass, replace

from provisioning.domain.observation import CAUGHT_UP_SECONDS, MAX_LAG_SECONDS

# An idle primary writes a no-op within 20 s. Until then, a stuck member's lag does not grow.
WINDOW_SECONDS = 25


@dataclass(frozen=True)
class LagWatch:
    """What a roll has seen of a member that is behind."""

    # The present window: its start, the lag then, and the most since.
    since: float
    first: float
    most: float
    # A lag below `least` is progress. `worst` is the most since it fell behind.
    least: float
    worst: float = 0


@dataclass(frozen=True)
class Trend:
    watch: LagWatch
    is_catching_up: bool = False
    # If it keeps pace: the lag up to which it counts as caught up from now on.
    usual_lag: float = 0


def follow(watch: LagWatch | None, lag: float, now: float) -> Trend:
    """Takes in one more reading of a member that is further behind than it may be."""
    if not watch or now - watch.since > 2 * WINDOW_SECONDS:
        return Trend(LagWatch(now, lag, lag, lag, lag))
    if lag > watch.worst:
        # It may lose ground before it gains. The margin is for one that loses unevenly.
        watch = replace(watch, worst=lag, least=max(watch.least, lag * 0.9))
    is_catching_up = lag < watch.least - 1
    watch = replace(watch, most=max(watch.most, lag), least=lag if is_catching_up else watch.least)
    if (elapsed := now - watch.since) < WINDOW_SECONDS:
        return Trend(watch, is_catching_up)
    keeps_pace = abs(lag - watch.first) < elapsed / 3 and lag <= MAX_LAG_SECONDS
    usual = min(watch.most + CAUGHT_UP_SECONDS, MAX_LAG_SECONDS) if keeps_pace else 0
    return Trend(replace(watch, since=now, first=lag, most=lag), is_catching_up, usual)

"""The parameters of a rehearsal."""

from provisioning.runtime.params import VersionChange

USUAL_SECONDS, MIN_SECONDS, MAX_SECONDS = 60, 5, 3600


class RehearsalParams(VersionChange):
    # The customer's consent, and the time that it is for.
    record_reads: bool = False
    record_seconds: int = 0

    @property
    def is_control(self) -> bool:
        """Whether the copy is only restarted, to show what is reported when nothing has changed."""
        return self.version == self.from_version

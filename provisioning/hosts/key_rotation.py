"""Rotates the installation's encryption key. The control plane may be running; agents must be stopped."""

from django.conf import settings

from controlplane import key_rotation
from controlplane.accounts.events import record_event
from controlplane.instance_lock import control_plane
from controlplane.keys import Keys
from controlplane.refusals import Conflict, Refusal
from provisioning.domain.text import listed
from provisioning.models import Host

# No keys have this digest, so no agent joins while some secrets are under the old key.
ROTATING = "rotating"


def rotate() -> int:
    """Replaces the key, and returns how many secrets it re-encrypted."""
    with key_rotation.keys_locked():
        own = Host.objects.filter(pk=settings.HOST_ID, is_agent=False)
        if not own.exists():
            cause = (
                f"{settings.HOME.root} is not the CHANGEOVER_HOME of the control plane that uses this "
                "metadata database."
            )
            raise Refusal("no_control_plane", f"{cause} Give the CHANGEOVER_HOME and DATABASE_URL of `up`.")
        require_no_running_agent("It would keep using the old key.")
        key_rotation.require_all_readable()
        own.update(keys_digest=ROTATING)
        # One that was only cut off stops when it sees this.
        Host.objects.filter(is_agent=True).update(keys_digest="")
        key_rotation.replace_key()
        count = 0
        # Again, for what a running process had encrypted just before and stored just after.
        while changed := key_rotation.reencrypt():
            count += changed
        if not control_plane(settings.HOME):
            key_rotation.forget_retired_keys()
        own.update(keys_digest=Keys.of_this_home().digest)
        record_event(None, "control_plane.key_rotated", "The encryption key was replaced.")
    return count


def require_no_running_agent(why: str) -> None:
    if names := list(Host.objects.running_agents().order_by("name").values_list("name", flat=True)):
        raise Conflict(
            "agents_running",
            f"An agent is running on {listed(names)}. {why} Stop it, which leaves its members serving, "
            f"and try again {settings.HOST_SILENT_SECONDS / 2 + 3:.0f} s later.",
        )

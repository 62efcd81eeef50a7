"""The control plane's archives in the backup store: their names, and writing, listing and thinning them."""

import re
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from controlplane import backup_key
from controlplane.state import backup
from controlplane.state.archive import Manifest
from provisioning.drivers import store
from provisioning.models import Authority
from provisioning.recovery import store_guide
from provisioning.recovery.rules import thinning
from provisioning.runtime import certificates

ROOT = "control-plane"
TIME = "%Y%m%d-%H%M%S-%f"
NAME = re.compile(r"changeover-(\d{8}-\d{6}-\d{6})-([0-9a-f]{8})\.tar\.gz\.age")
# They are most of SQL's rows. Charts can be spared, and a restore lists the slices again from the store.
OMITTED = {
    "insights_point": Q(pk__isnull=False),
    "provisioning_oplogslice": Q(name__endswith=store.ENCRYPTED, is_damaged=False),
}


@dataclass(frozen=True, order=True)
class StoredArchive:
    taken_at: datetime
    installation: str
    folder: str

    @property
    def file(self) -> str:
        return f"changeover-{self.taken_at:{TIME}}-{self.installation}.tar.gz.age"

    @property
    def name(self) -> str:
        return f"{self.folder}/{self.file}"


def folder_of(secret: str) -> str:
    """Another installation has another key, so in the same bucket it neither buries nor thins these."""
    return f"{ROOT}/{backup_key.fingerprint(secret)}"


def this_installation() -> str:
    """Names this SQL database's history by its CA, which a restore keeps and a fresh start makes anew.

    The key alone would not do: `up` on an empty SQL database goes on with the key that is in the home.
    """
    root = Authority.objects.values_list("certificate", flat=True).first()
    return certificates.digest_of(root)[:8] if root else ""


def stored(secret: str) -> list[StoredArchive]:
    """Lists the archives that were written with a key, oldest first."""
    folder = folder_of(secret)
    matches = filter(None, map(NAME.fullmatch, store.names_in(folder)))
    return sorted(
        StoredArchive(datetime.strptime(m[1], TIME).replace(tzinfo=UTC), m[2], folder) for m in matches
    )


def own() -> list[StoredArchive]:
    installation = this_installation()
    return [each for each in stored(backup_key.read(settings.HOME)) if each.installation == installation]


def upload(secret: str) -> Manifest:
    """Stores an archive and the guide to the store, and thins the earlier archives. SQL must be migrated."""
    certificates.own_root()
    earlier = own()
    with tempfile.TemporaryFile(dir=settings.HOME.private) as file:
        manifest = backup.back_up(file, secret, is_migrated=True, omitted=OMITTED)
        # The last name has to be the newest archive's, also after the clock was set back.
        at = max([manifest.moment, *(each.taken_at + datetime.resolution for each in earlier)])
        new = StoredArchive(at, this_installation(), folder_of(secret))
        store.put_file(new.name, file)
    store_guide.write(new.folder, new.installation)
    staying = thinning.kept([each.taken_at for each in (*earlier, new)], timezone.now())
    for old in earlier:
        if old.taken_at not in staying:
            store.remove(old.name)
    return manifest

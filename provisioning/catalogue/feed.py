"""When the release feed is read, and what it then adds to the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from controlplane.accounts.access import require_operator
from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Conflict, Refusal
from provisioning.catalogue import build_trials, default_version, feed_client, version_edits
from provisioning.catalogue.feed_client import Listed
from provisioning.domain import lifecycle, versions
from provisioning.domain.text import some
from provisioning.domain.versions import Series, sort_key
from provisioning.engine import dispatch
from provisioning.engine.outcomes import ANY_HOST
from provisioning.models import Channel, Host, Source, Version
from provisioning.models.catalogue import FeedRelease, ReleaseFeed

PERIOD, RETRY = timedelta(days=1), timedelta(hours=1)
# One reading adds one release of each series, and MongoDB keeps about five alive.
MOST_ADDED = 12
MOST_NAMED = 5
END_OF_LIFE = "Its series is past its end of life, and gets no security fixes. Use it only to migrate from."
UNKNOWN_SERIES = "Its series is newer than this release of Changeover."


@dataclass(frozen=True)
class Status:
    schedule: str
    is_checking: bool
    checked_at: datetime | None
    read_at: datetime | None
    error: str
    notes: list[str]


def status() -> Status:
    feed, mode = ReleaseFeed.load(), schedule()
    notes = list(filter(None, [default_version.why_held_back(), *build_trials.faults(), *feed.notes]))
    is_checking = bool(feed.requested_at) and mode != "off"
    return Status(mode, is_checking, feed.checked_at, feed.read_at, feed.error, notes)


def schedule() -> str:
    """Returns `off`, `daily`, or `on_request` for a trial whose hosts are all on loopback."""
    if not settings.RELEASES_URL:
        return "off"
    return "daily" if Host.objects.addressed().exists() else "on_request"


@transaction.atomic
def request_check(actor: User) -> None:
    require_operator(actor)
    if not settings.RELEASES_URL:
        raise Conflict("feed_off", "The release feed is off, because CHANGEOVER_RELEASES_URL is empty.")
    ReleaseFeed.store(requested_at=timezone.now())
    record_event(None, "releases.requested", "Asked for a check of the release feed.", actor)
    transaction.on_commit(lambda: dispatch.send("check_releases", ANY_HOST))


def check_if_due() -> None:
    if (mode := schedule()) == "off":
        return
    feed, began = ReleaseFeed.load(), timezone.now()
    if feed.requested_at or (mode == "daily" and (feed.due_at or began) <= began):
        _check(feed, began)


def _check(before: ReleaseFeed, began: datetime) -> None:
    # First, so that a reading that kills its worker is not repeated every minute.
    ReleaseFeed.store(due_at=began + RETRY)
    try:
        listed = feed_client.read(settings.RELEASES_URL)
        with transaction.atomic():
            version_edits.lock()
            notes = [*_store_builds(listed), *_add_newest(listed)]
            default_version.follow()
            build_trials.wake_hosts()
            if new := [note for note in notes if note not in before.notes]:
                record_event(None, "releases.noted", " ".join(new))
            _end(began, error="", notes=notes, read_at=timezone.now(), due_at=began + PERIOD)
    except Refusal as refusal:
        error = f"{refusal} The catalogue is unchanged."
        with transaction.atomic():
            if error != before.error:
                record_event(None, "releases.failed", error)
            _end(began, error=error)


def _end(began: datetime, **fields: object) -> None:
    ReleaseFeed.store(checked_at=timezone.now(), **fields)
    # A request that came meanwhile gets a reading of its own.
    ReleaseFeed.objects.filter(requested_at__lte=began).update(requested_at=None)


def _store_builds(listed: Sequence[Listed]) -> list[str]:
    """Stores every release's builds, and returns notes for operators.

    A version in the catalogue keeps builds that the feed drops. One in use keeps its checksums too.
    """
    stored, altered = FeedRelease.objects.in_bulk(), []
    official = set(Version.objects.filter(source=Source.OFFICIAL).values_list("version", flat=True))
    for release in listed:
        row = stored.pop(release.version, None) or FeedRelease(version=release.version)
        kept = row.builds if release.version in official else {}
        differing = {
            system: build
            for system, build in kept.items()
            if release.builds.get(system, build)["sha256"] != build["sha256"]
        }
        builds = kept | release.builds
        if differing and version_edits.deployments_using(release.version).exists():
            builds |= differing
            altered.append(release.version)
        if builds != row.builds:
            row.builds = builds
            row.save()
    FeedRelease.objects.filter(pk__in=stored.keys() - official, was_added=False).delete()
    note = f"The feed has changed a SHA-256 of {some(altered, MOST_NAMED)}, which deployments use."
    return [f"{note} The earlier one still applies."] if altered else []


def _add_newest(listed: Sequence[Listed]) -> list[str]:
    """Adds each series' newest release that a host has a build of, and returns notes for operators."""
    systems = set(Host.objects.filter(written_off_at=None).values_list("system", flat=True)) - {""}
    rows = list(Version.objects.all())
    finals = [release for release in listed if release.is_final]
    fitting = [release for release in finals if systems & release.builds.keys()]
    added_before = set(FeedRelease.objects.filter(was_added=True).values_list("pk", flat=True))
    adding = [version for version in _news(fitting, rows) if version not in added_before]
    if len(adding) > MOST_ADDED:
        raise Refusal(
            "bad_feed",
            f"The release feed lists new releases in {len(adding)} series, which is too many to be trusted.",
        )
    for version in adding:
        _add(version, _of_series(rows, version))
    unfit = [version for version in _news(finals, rows) if version not in _news(fitting, rows)]
    note = f"{some(unfit, MOST_NAMED)} had no build with a SHA-256 for {' or '.join(sorted(systems))}."
    return [f"Not added: {note} Add a tarball or folder that runs there."] if unfit and systems else []


def _news(releases: Sequence[Listed], rows: Sequence[Version]) -> list[str]:
    """Returns each series' newest release, if the catalogue has neither it nor a newer stable one."""
    newest = {Series.of(release.version): release.version for release in releases}
    return [version for version in newest.values() if _is_wanted(version, _of_series(rows, version))]


def _is_wanted(version: str, siblings: Sequence[Version]) -> bool:
    if not siblings:
        return not lifecycle.is_end_of_life(version)
    return not any(
        row.version == version or (row.channel == Channel.STABLE and row.sort_key > sort_key(version))
        for row in siblings
    )


def _of_series(rows: Sequence[Version], version: str) -> list[Version]:
    return [row for row in rows if Series.of(row.version) == Series.of(version)]


def _add(version: str, siblings: Sequence[Version]) -> None:
    channels = {row.channel for row in siblings if not versions.is_candidate(row.version)}
    is_known = Series.of(version) <= versions.NEWEST_KNOWN
    # Operators who left a series without a stable release do not want the feed to give it one.
    is_stable = Channel.STABLE in channels if channels else is_known
    warning = "" if is_known or is_stable else UNKNOWN_SERIES
    row = Version.objects.create(
        version=version,
        sort_key=sort_key(version),
        source=Source.OFFICIAL,
        channel=Channel.STABLE if is_stable else Channel.EXPERIMENTAL,
        warning=END_OF_LIFE if lifecycle.is_end_of_life(version) else warning,
    )
    FeedRelease.objects.filter(pk=version).update(was_added=True)
    record_event(row, "version.added", f"Added MongoDB {row} from the release feed, as {row.channel}.")

"""Merges each hour's small oplog slices, of which a set leaves 8,640 a day. A restore then reads few."""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby

import zstandard
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from controlplane.refusals import Refusal
from provisioning.backups import key, locations, policies, readers, turns
from provisioning.backups.jobs.capture import store_slice
from provisioning.drivers import oplog, store
from provisioning.models import BackupPolicy, Database, OplogSlice

logger = logging.getLogger(__name__)
HOUR = 3600
# A merged slice spans more than this, and so is not read again.
SMALL_SECONDS, SMALL_BYTES = 30, 2**18
SPAN = re.compile(r"(\d+)-(\d+)\.bson")


def merge_due() -> None:
    """Merges the slices of the databases that this host captures, each once an hour."""
    captured = locations.captured_here(BackupPolicy.objects.filter(position__isnull=False))
    for pk in turns.due("merge", captured):
        merge(Database.objects.get(pk=pk))


def merge(database: Database) -> None:
    """Safe to repeat. It does nothing while an operation may be reading the slices."""
    if readers.any_on(database):
        return
    key.ensure()
    this_hour = timezone.now().replace(minute=0, second=0, microsecond=0)
    small = database.oplog_slices.filter(
        last_at__lt=this_hour - timedelta(minutes=5),
        last__lte=F("after") + (SMALL_SECONDS << 32),
        stored_bytes__lt=SMALL_BYTES,
        is_damaged=False,
    )
    for run in _runs(list(small.order_by("part", "last"))):
        try:
            for slices, entries in _batches(run):
                if len(slices) > 1 and not _replace(database, slices, entries):
                    return
        except Refusal as refusal:
            # A test restore finds and reports the same damage.
            logger.warning("Could not merge an hour of the oplog of %s: %s", database.pk, refusal)
    _remove_covered(database)


def _runs(slices: list[OplogSlice]) -> Iterator[list[OplogSlice]]:
    """Yields those of one part and hour that follow each other exactly, if there are several."""
    for _, together in groupby(slices, lambda piece: (piece.part, piece.chain, (piece.last >> 32) // HOUR)):
        runs: list[list[OplogSlice]] = []
        for piece in together:
            if not runs or runs[-1][-1].last != piece.after:
                runs.append([])
            runs[-1].append(piece)
        yield from (run for run in runs if len(run) > 1)


def _batches(run: list[OplogSlice]) -> Iterator[tuple[list[OplogSlice], bytes]]:
    slices, entries = [], bytearray()
    stored = store.in_order(lambda piece: store.get(piece.name, piece.sha256), run)
    for piece, data in zip(run, stored, strict=True):
        slices.append(piece)
        entries += zstandard.decompress(data)
        if len(entries) >= store.PART_BYTES or piece is run[-1]:
            yield slices, bytes(entries)
            slices, entries = [], bytearray()


def _replace(database: Database, slices: list[OplogSlice], entries: bytes) -> bool:
    first, last = slices[0], slices[-1]
    excerpt = oplog.Excerpt(first.after, last.last, last.last_at, entries)
    name, stored = store_slice(last.name.rpartition("/")[0], excerpt)
    with transaction.atomic():
        policies.lock_policy(database)
        same = OplogSlice.objects.filter(pk__in=[piece.pk for piece in slices], is_damaged=False)
        if is_free := same.count() == len(slices) and not readers.any_on(database):
            same.exclude(pk=last.pk).delete()
            same.update(after=first.after, name=name, sha256=stored.sha256, stored_bytes=stored.size)
    if not (is_free or database.oplog_slices.filter(name=name).exists()):
        store.remove(name)
    return is_free


def _remove_covered(database: Database) -> None:
    """Removes the objects whose entries a merged slice holds, also those that an interrupted merge left."""
    rows = list(database.oplog_slices.filter(is_damaged=False).order_by("part", "last"))
    named = set(database.oplog_slices.values_list("name", flat=True))
    for folder, group in groupby(rows, lambda piece: piece.name.rpartition("/")[0]):
        slices = list(group)
        ends = [piece.last for piece in slices]
        covered = []
        for name in store.names_in(folder):
            if f"{folder}/{name}" not in named and (span := SPAN.match(name)):
                place = bisect_left(ends, int(span[2]))
                if place < len(slices) and slices[place].after <= int(span[1]):
                    covered.append(f"{folder}/{name}")
        list(store.in_order(store.remove, covered))

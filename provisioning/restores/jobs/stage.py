"""Copies chosen collections of a backup into the live database, under temporary names, and checks them."""

import time
from collections.abc import Sequence
from dataclasses import replace
from secrets import token_hex

from controlplane.refusals import Refusal
from provisioning.backups.jobs.cluster_recovery import recovery_for
from provisioning.domain import limits
from provisioning.domain.sizes import MEGABYTE
from provisioning.domain.text import counted, megabytes, some
from provisioning.drivers import contents, definitions, expiry, job_context, restrictions, sharding, staging
from provisioning.drivers.connections import Client, Endpoint
from provisioning.drivers.definitions import Definition
from provisioning.drivers.dumps import NamespaceAddress
from provisioning.drivers.job_context import Disturbed, JobContext
from provisioning.drivers.raw_documents import Tally
from provisioning.drivers.staging import Staged
from provisioning.follower import documents, errors, first_copy, schema
from provisioning.restores import collection_names as names
from provisioning.restores.collection_names import Choice
from provisioning.restores.jobs.types import STAGE, StageArgs, StageResult

ELSEWHERE = "Restore to a new database instead."


def stage(context: JobContext[StageArgs]) -> StageResult:
    recovery, target = recovery_for(context), context.args.target.as_system
    with (
        recovery.running() as endpoint,
        NamespaceAddress((endpoint.address,), recovery.namespace, endpoint.login).client() as reader,
        target.client() as writer,
    ):
        context.begin("copy", "Copy the collections under temporary names, and compare them")
        if context.args.parts and context.args.shard_keys is not None:
            # A collection may have been sharded between the backup and that time.
            context.args.shard_keys = sharding.all_keys(endpoint, recovery.namespace)
        work = _Staging(context, endpoint, reader, writer)
        chosen = work.choose()
        work.prepare(chosen)
        staged = [
            each
            for database in dict.fromkeys(choice.database for choice in chosen)
            for each in work.copy(database, [choice for choice in chosen if choice.database == database])
        ]
    compared = counted(sum(each.documents for each in staged), "document")
    unfinished = [note for note in recovery.notes if any(f"{choice.name}." in note for choice in chosen)]
    return StageResult(staged, f"Compared {compared}, the options and the indexes.", unfinished + work.notes)


class _Staging:
    def __init__(
        self, context: JobContext[StageArgs], source: Endpoint, reader: Client, writer: Client
    ) -> None:
        self.context, self.args, self.own = context, context.args, context.args.target.namespace
        self.source, self.reader, self.writer = source, reader, writer
        self.notes: list[str] = []
        self.next_check = 0.0

    def choose(self) -> list[Choice]:
        listing = contents.listing(self.source, self.own)
        keys, missing = names.read(self.args.collections, listing, self.own)
        if missing:
            raise names.lacking(
                missing, listing, "At that time the database" if self.args.has_later_time else "The backup"
            )
        chosen = names.choices(keys, listing, self.own, self.args.suffix)
        for bucket in names.broken_buckets(chosen, listing):
            self.notes.append(f"To get the GridFS bucket {bucket} whole, ask for it by that name.")
        return chosen

    def prepare(self, chosen: Sequence[Choice]) -> None:
        """Removes an earlier try's collections, and refuses what cannot work before anything is made."""
        self.writer.admin.command("ping")  # It waits for an election.
        address = "{}:{}".format(*self.writer.address or ())
        live = Endpoint(address, self.args.target.as_system.login)
        places = {(each.database or self.own, each.new_name): each for each in chosen}
        while not staging.discard(live, {database for database, _ in places}, self.args.prefix):
            time.sleep(0.1)
        if taken := [places[place] for place in staging.existing(live, list(places))]:
            raise names.taken([names.label(each.database, each.new_name) for each in taken], self.args.suffix)
        self._require_room([choice.name for choice in chosen])

    def copy(self, database: str, chosen: Sequence[Choice]) -> list[Staged]:
        namespace, new_names = database or self.own, {choice.name: choice.new_name for choice in chosen}
        ttls = expiry.suspend(self.source, namespace, new_names)
        found = definitions.read(self.reader[namespace], new_names)
        wanted = {name: self._temporary(found[name], new_names) for name in new_names}
        target, sharded, sent = self.writer[namespace], set(), {}
        # Views first: a sandbox that has reached its limit of collections can make none.
        for choice in sorted(chosen, key=lambda each: wanted[each.name].kind != "view"):
            with errors.refusing(self.writer, choice.name, ELSEWHERE):
                self._create(namespace, wanted[choice.name])
                if self._shard(choice, wanted[choice.name]):
                    sharded.add(choice.name)
                if wanted[choice.name].kind != "view":
                    sent[choice.name] = self._fill(namespace, choice.name, wanted[choice.name])
        faults = [
            f"the documents of {name} differ"
            for name, tally in sent.items()
            if tally != first_copy.tally_of(target[wanted[name].name], wanted[name])
        ]
        if faults := faults + self._definition_faults(namespace, wanted, sharded):
            raise Disturbed(f"the copy is not the same as its source: {some(faults, 5)}.")
        self._require_room()
        return [
            Staged(
                namespace,
                name,
                definition.name,
                new_names[name],
                definition.kind,
                *staging.identity_of(self.writer, namespace, definition),
                documents=sent[name].count if name in sent else 0,
                is_sharded=name in sharded,
                suspended_ttls=[
                    replace(ttl, database=database, collection=new_names[name])
                    for ttl in ttls
                    if ttl.collection == name
                ],
            )
            for name, definition in wanted.items()
        ]

    def _create(self, namespace: str, definition: Definition) -> None:
        self._say("creating the collections")
        if definition.kind == "view" and self.args.quota_bytes is not None:
            with replace(self.args.target.as_customer, namespace=namespace).client() as restricted:
                return definition.create(restricted[namespace])
        schema.uncapped(definition).create(self.writer[namespace])
        # While it is empty, which starts no build: one would wait for every member, and outlive a cancel.
        return definition.build_indexes(self.writer[namespace])

    def _fill(self, namespace: str, name: str, definition: Definition) -> Tally:
        tally, target = first_copy.tally_for(definition), self.writer[namespace]

        def count(batch: list[bytes]) -> None:
            tally.add(*batch)
            self._say(f"copying {name}: {counted(tally.count, 'document')} so far")

        batches, is_series = documents.scan(self.reader[namespace][name]), definition.kind == "timeseries"
        for rejection in first_copy.fill(target[definition.name], batches, is_series, count).rejections:
            raise errors.not_taken(self.writer, f"the documents of {name}", rejection.error, ELSEWHERE)
        schema.change_options(target, definition, schema.uncapped(definition))
        return tally

    def _temporary(self, definition: Definition, new_names: dict[str, str]) -> Definition:
        options = definition.options
        if "encryptedFields" in options or definition.name.startswith("enxcol_."):
            cause = (
                f"{definition.name} uses Queryable Encryption, so only a driver with its keys can fill it."
            )
            raise Refusal("not_copyable", f"{cause} {ELSEWHERE}")
        if options.get("viewOn") in new_names:
            options = options | {"viewOn": new_names[options["viewOn"]]}
        # Random, so that no late insert of an earlier try can land in it.
        return replace(definition, name=self.args.prefix + token_hex(6), options=options)

    def _shard(self, choice: Choice, definition: Definition) -> bool:
        keys, shown = self.args.shard_keys or {}, names.label(choice.database, choice.new_name)
        if key := keys.get(choice.key):
            try:
                sharding.shard_collection(self.writer, choice.database or self.own, definition.name, key)
            except Refusal as refusal:
                self.notes.append(f"{shown} is not sharded. {str(refusal).replace(definition.name, 'it')}")
            else:
                return True
        elif replace(choice, name=restrictions.BUCKETS + choice.name).key in keys:
            self.notes.append(f"The time series {shown} was sharded, and is not now.")
        return False

    def _definition_faults(
        self, namespace: str, wanted: dict[str, Definition], sharded: set[str]
    ) -> list[str]:
        found = definitions.read(self.writer[namespace], [each.name for each in wanted.values()])
        faults = []
        for name, definition in wanted.items():
            if (copy := found.get(definition.name)) and name in sharded:
                # Sharding adds an index on the key if there is none.
                copy = replace(
                    copy, indexes={n: i for n, i in copy.indexes.items() if n in definition.indexes}
                )
            faults.append(replace(definition, name=name).difference_from(copy))
        return [fault for fault in faults if fault]

    def _say(self, doing: str) -> None:
        if time.monotonic() >= self.next_check:
            self._require_room()
            self.next_check = time.monotonic() + 1
        self.context.report(doing)

    def _require_room(self, to_come: Sequence[str] = ()) -> None:
        """Keeps the copy from stopping the application's writes, by a full disk or a sandbox's limits."""
        if restrictions.usage(self.writer, "admin").free_bytes < self.args.spare_mb * MEGABYTE:
            raise Refusal("disk_full", f"The database's disk is nearly full. {ELSEWHERE}")
        if (quota := self.args.quota_bytes) is None:
            return
        used, origin = restrictions.usage(self.writer, self.own), self.reader[self.own]
        stored = [name for name, each in definitions.read(origin, to_come).items() if each.kind != "view"]
        added = [origin.command("collStats", name) for name in stored]
        size = used.stored_bytes + sum(each["size"] + each["totalIndexSize"] for each in added)
        indexes = used.indexes + sum(each["nindexes"] for each in added)
        exceeded = {
            f"quota of {megabytes(quota)}": size > quota,
            f"{limits.SANDBOX_COLLECTIONS} collections": used.collections + len(added)
            > limits.SANDBOX_COLLECTIONS,
            f"{limits.SANDBOX_INDEXES} indexes": indexes > limits.SANDBOX_INDEXES,
        }
        if limit := next((limit for limit, is_over in exceeded.items() if is_over), None):
            cause = f"With these collections the sandbox would exceed its {limit}."
            raise Refusal("over_quota", f"{cause} Drop something first, or restore to a new database.")


if __name__ == "__main__":
    job_context.main(STAGE, stage)

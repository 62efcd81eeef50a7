"""The steps of an index build."""

from concurrent.futures import wait
from contextlib import suppress

from django.utils.text import Truncator
from pymongo.errors import OperationFailure, PyMongoError

from controlplane.refusals import Refusal
from insights.advice import comparison
from insights.as_customer import as_customer, primary_of
from insights.console.printer import shell_text
from insights.indexes import attempts, progress
from insights.indexes.counters import collections_in
from insights.indexes.params import BuildParams, database_of
from insights.mongo_errors import NOT_ALLOWED, refusal_of
from provisioning.domain.text import listed
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.engine.workflows import Cancel, Workflow
from provisioning.models import Operation, OperationKind, OperationState
from provisioning.runtime import members

DUPLICATE = 11000
# The member is stopping or starting, or the others have not confirmed in time.
_TRANSIENT_CODES = {6, 7, 64, 89, 91, 189, 211, 262, 9001, 10107, 11600, 11602, 13435, 13436}
# Their messages quote documents: parallel arrays, a bad geometry, a hashed array, an unknown language.
_BAD_DOCUMENT_CODES = {171, 16755, 16766, 17261, 17262}


def _overdue(run: Run, reason: str) -> Outcome:
    with suppress(Refusal, PyMongoError):
        if not _abort(run.operation, primary_of(run.operation.database)):
            return Next(compare)
    attempts.forget(run.operation)
    return Fail(f"The index was not ready within a day. It was last waiting for: {reason}")


@step("index_build", deadline=lambda run: attempts.DEADLINE_SECONDS, overdue=_overdue)
def build(run: Run) -> Outcome:
    operation, database = run.operation, database_of(run.operation)
    collection, name = BuildParams.of(operation).collection, BuildParams.of(operation).name
    run.begin("index_build", f"Build {name} on {collection}")
    try:
        primary = primary_of(database)
    except Refusal:
        # A restart that would fix the replica set may be queued behind this build.
        if operation.cancel_requested:
            return Done(
                OperationState.CANCELLED, "With no primary, MongoDB may still finish the index later."
            )
        raise
    if operation.cancel_requested:
        if _abort(operation, primary):
            return Done(OperationState.CANCELLED, "The unfinished index was removed.")
        return Next(compare)
    attempt = attempts.current(operation)
    if not attempt or (attempt.member != primary and not attempt.ending.done()):
        with as_customer(database) as db:
            # createIndexes would recreate a dropped collection.
            if collection not in collections_in(db):
                return Fail(f"The collection {collection} no longer exists.")
        attempt = attempts.begin(operation, primary)
    if wait([attempt.ending], timeout=0.5).done:
        attempts.forget(operation)
        return _outcome_of(run, attempt.ending.exception())
    seen = progress.progress_of(
        members.endpoint(operation.deployment, primary), database.chosen_namespace, collection, name
    )
    run.lease.row.update(result={"progress": seen})
    if "total" in seen:
        run.measure(progress.share_of(seen))
    share = f", {seen['done'] / seen['total']:.0%} done" if "total" in seen else ""
    return Wait(f"{seen['phase'].lower()}{share}")


def _abort(operation: Operation, primary: str) -> bool:
    attempts.forget(operation)
    params = BuildParams.of(operation)
    with as_customer(
        database_of(operation), writes=True, member=primary, timeout=progress.TIMEOUT_SECONDS
    ) as db:
        return progress.abort(db, params.collection, params.name, str(operation.pk))


def _outcome_of(run: Run, error: BaseException | None) -> Outcome:
    run.lease.row.update(result=None)
    if not error:
        return Next(compare)
    if not isinstance(error, PyMongoError | Refusal):
        return Fail(f"The index could not be sent to MongoDB ({type(error).__name__}).")
    if not isinstance(error, OperationFailure) or error.code in _TRANSIENT_CODES:
        return Wait("the primary has changed or does not answer, and the build goes on without it", 0.5)
    # Values go on the timeline alone: the reason also reaches events, email and pagers.
    details, collection = error.details or {}, BuildParams.of(run.operation).collection
    if error.code == DUPLICATE:
        value = details.get("keyValue") or {}
        fields = listed([name for name, _ in BuildParams.of(run.operation).keys])
        example = f"More than one document has {Truncator(shell_text(value)).chars(300)}." if value else ""
        run.end(example, failed=True)
        reason = (
            f"Documents in {collection} share the same {fields}, so the index cannot be unique. The timeline "
            "shows one such value. Remove the duplicates and build it again."
        )
        if None in value.values():
            reason += " A missing field counts as null; a partial index can leave such documents out."
        return Fail(reason)
    if error.code == NOT_ALLOWED:
        return Fail("This database's users may not build indexes now, as when a sandbox is over its quota.")
    if error.code in _BAD_DOCUMENT_CODES:
        run.end(str(refusal_of(error)), failed=True)
        return Fail(f"A document in {collection} cannot be put in such an index. The timeline says why.")
    return Fail(str(refusal_of(error)))


@step("index_compare", deadline=lambda run: 30, overdue=lambda run, reason: Done())
def compare(run: Run) -> Outcome:
    operation = run.operation
    run.end()
    run.lease.row.update(result=None)
    params = BuildParams.of(operation)
    comparison.begin(database_of(operation), params.collection, params.name)
    if operation.cancel_requested:
        return Done(reason="The index was ready before it could be stopped.")
    return Done()


BUILD_INDEX = Workflow(
    OperationKind.BUILD_INDEX,
    BuildParams,
    lambda database, params: [Task(build)],
    cancel=Cancel.ALWAYS,
    cluster_refusal="indexes",
    keeps_connection_string=True,
)

"""Brings a source's users, with their passwords: before the copy, and again after the cutover."""

import msgspec
from django.utils import timezone

from controlplane.refusals import Refusal
from provisioning.domain.source_users import MOST_NAMED, Coming, Survey
from provisioning.domain.text import counted, some
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.imports import following
from provisioning.imports.jobs.types import UsersArgs
from provisioning.imports.params import MigrateParams
from provisioning.imports.questions import ask_source
from provisioning.models import Database, SourceWatch
from provisioning.runtime import hosts
from provisioning.users import brought, sync

UNCHANGED = "No password has changed."


class BringState(State):
    # After the cutover the source may be gone, and nothing here may fail the migration.
    is_cut_over: bool = False
    # What was stored. Empty until the source has been read.
    summary: str = ""


def _overdue(run: Run[BringState], why: str) -> Outcome:
    if run.state.is_cut_over:
        run.end("MongoDB has not confirmed the users yet. Changeover tries again every minute.")
        return Done()
    return Fail(f"The users could not be copied: {why}")


@step("migrate_bring_users", on=hosts.first_host, overdue=_overdue)
def bring(run: Run[BringState]) -> Outcome:
    database, state = run.operation.database, run.state
    run.begin("users", "Copy the passwords that have changed" if state.is_cut_over else "Copy the users")
    params = MigrateParams.of(run.operation)
    if params.source and not state.summary:
        with run.fenced():
            added = brought.catch_up(database, Database.objects.get(pk=params.source))
            state.summary = f"New on the source: {some(added, MOST_NAMED)}." if added else UNCHANGED
    elif not state.summary:
        origin = following.origin(run.operation.secret, params.by_operator)
        try:
            survey = msgspec.convert(ask_source("source_users", UsersArgs(origin, _databases(run))), Survey)
        except Refusal as refusal:
            if not state.is_cut_over:
                return Wait(str(refusal).rstrip("."), 2)
            run.end(f"The passwords are as they were when the migration began. {refusal}")
            return Done()
        with run.fenced():
            state.summary = _summary(database, survey, brought.store(database, survey.coming), state)
    sync.apply_pending(database)
    if database.users.filter(check_at__lte=timezone.now()).exists():
        return Wait("MongoDB has not confirmed the users yet", 0.5)
    with run.fenced():
        # An attempt that read the rows earlier may still be at work.
        database.users.exclude(login_name="").update(check_at=timezone.now() + sync.RECHECK_AFTER)
    run.end(state.summary)
    return Done()


def _databases(run: Run) -> list[str]:
    """Those of the cutover, which can be more than were asked for."""
    watch = SourceWatch.objects.filter(database=run.operation.database_id).defer("uri").first()
    return watch.databases if watch else MigrateParams.of(run.operation).databases


def _summary(database: Database, survey: Survey, changes: brought.Changes, state: BringState) -> str:
    def names(users: list[Coming]) -> str:
        return some([user.name for user in users], MOST_NAMED)

    news = []
    if changes.added:
        news.append(f"Copied {counted(len(changes.added), 'user')}: {names(changes.added)}.")
    if changes.new_passwords:
        news.append(f"New passwords: {names(changes.new_passwords)}.")
    if changes.clashing:
        news.append(f"Not copied, since a user here has the same name: {names(changes.clashing)}.")
    if not state.is_cut_over:
        if survey.staying:
            news.append(f"Not copied: {some([user.name for user in survey.staying], MOST_NAMED)}.")
        return " ".join([*news, survey.unseen]).strip() or "The source has no user to copy."
    there = {(user.auth_source, user.name) for user in survey.coming}
    if gone := [str(row) for row in database.users.all() if row.is_brought and row.account not in there]:
        news.append(f"Kept as they were, though the source no longer offers them: {some(gone, MOST_NAMED)}.")
    return " ".join(news) or UNCHANGED

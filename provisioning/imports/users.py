"""Brings a source's users, with their passwords: before the copy, and again after the cutover."""

from django.utils import timezone

from controlplane.refusals import Refusal
from provisioning.domain.source_users import MOST_NAMED, Coming, Survey
from provisioning.domain.text import counted, some
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.imports import questions
from provisioning.models import Database
from provisioning.runtime import hosts
from provisioning.users import brought, sync


class BringState(State):
    databases: list[str]
    by_operator: bool
    # After the cutover the source may be gone, and nothing here may fail the migration.
    is_cut_over: bool = False
    # What was stored. Empty until the source has been read.
    summary: str = ""


def _overdue(run: Run[BringState], why: str) -> Outcome:
    if run.state.is_cut_over:
        run.end("MongoDB has not confirmed the users yet. Changeover tries again every minute.")
        return Done()
    return Fail(f"The users could not be brought: {why}")


@step("migrate_bring_users", on=hosts.first_host, overdue=_overdue)
def bring(run: Run[BringState]) -> Outcome:
    database, state = run.operation.database, run.state
    run.begin("users", "Bring the passwords that have changed" if state.is_cut_over else "Bring the users")
    if not state.summary:
        try:
            survey = questions.ask(
                "source_users", Survey, run.operation.secret, state.by_operator, databases=state.databases
            )
        except Refusal as refusal:
            if not state.is_cut_over:
                return Wait(str(refusal).rstrip("."), 2)
            run.end(f"The passwords are as they were when the migration began. {refusal}")
            return Done()
        with run.fenced():
            state.summary = _summary(database, survey, brought.store(database, survey.coming), state)
    sync.apply_pending(database)
    if database.users.filter(check_at__lte=timezone.now()).exists():
        return Wait("MongoDB has yet to confirm the users", 0.5)
    with run.fenced():
        # An attempt that read the rows earlier may still be at work.
        database.users.exclude(login_name="").update(check_at=timezone.now() + sync.RECHECK_AFTER)
    run.end(state.summary)
    return Done()


def _summary(database: Database, survey: Survey, changes: brought.Changes, state: BringState) -> str:
    def names(users: list[Coming]) -> str:
        return some([user.name for user in users], MOST_NAMED)

    news = []
    if changes.added:
        news.append(f"Brought {counted(len(changes.added), 'user')}: {names(changes.added)}.")
    if changes.new_passwords:
        news.append(f"New passwords: {names(changes.new_passwords)}.")
    if changes.clashing:
        news.append(f"Not brought, since a user here has the same name: {names(changes.clashing)}.")
    if not state.is_cut_over:
        if survey.staying:
            news.append(f"Not brought: {some([user.name for user in survey.staying], MOST_NAMED)}.")
        return " ".join([*news, survey.unseen]).strip() or "The source has no user to bring."
    there = {(user.auth_source, user.name) for user in survey.coming}
    if gone := [str(row) for row in database.users.all() if row.is_brought and row.account not in there]:
        news.append(f"Kept as they were, though the source no longer offers them: {some(gone, MOST_NAMED)}.")
    return " ".join(news) or "None has changed."

"""An operation's page, and its buttons."""

from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Role, User
from controlplane.accounts.views.conventions import refusals_as_messages, user_of
from provisioning.engine import workflows
from provisioning.models import Operation, OperationKind, StepState
from provisioning.operations import controls
from provisioning.operations.controls import cancel, pause, resume
from provisioning.web.frame import FRAMED, unfinished
from provisioning.web.live import render_live

ABOUT_BACKUPS = (OperationKind.BACKUP, OperationKind.DRILL, OperationKind.PREPARE_DOWNLOAD)


@require_safe
def detail(request: HttpRequest, pk: UUID) -> HttpResponse:
    user = user_of(request)
    # Read first: polling stops at a final state, so all else on that last page must be at least as new.
    operation = access.fetch(user, Operation.objects.select_related("requested_by"), pk)
    steps, database = list(operation.steps.all()), FRAMED.get(pk=operation.database_id)
    context = {
        "operation": operation,
        "database": database,
        "is_next": operation
        == next((o for o in unfinished(database) if o.is_aside == operation.is_aside), None),
        "is_creation": operation.kind in workflows.creating_kinds(),
        "is_about_backups": operation.kind in ABOUT_BACKUPS,
        "has_backups": database.deleted_at and database.backups.good().exists(),
        "steps": steps,
        "current": next((step for step in steps if step.state == StepState.RUNNING), None),
        "is_roll": operation.kind in workflows.kinds(lambda workflow: workflow.can_pause),
        "can_pause": workflows.can_pause(operation),
        "can_cancel": workflows.can_cancel(operation),
        "may_steer": access.may(user, Role.MEMBER, operation.team_id),
    }
    return render_live(
        request, "provisioning/operations/detail.html", context, seconds=0 if operation.is_finished else 1
    )


def steer(request: HttpRequest, pk: UUID, how: Callable[[User, Operation], Operation]) -> HttpResponse:
    user = user_of(request)
    operation = access.fetch(user, Operation.objects.all(), pk, Role.MEMBER)
    if request.method == "POST":
        with refusals_as_messages(request):
            how(user, operation)
    return redirect("provisioning:operation", pk)


def approve(request: HttpRequest, pk: UUID) -> HttpResponse:
    return steer(request, pk, partial(controls.approve, action=request.POST.get("action", "")))


urlpatterns = [
    path("operations/<uuid:pk>/approve/", approve, name="approve"),
    path("operations/<uuid:pk>/", detail, name="operation"),
    path("operations/<uuid:pk>/pause/", steer, {"how": pause}, name="pause"),
    path("operations/<uuid:pk>/resume/", steer, {"how": resume}, name="resume"),
    path("operations/<uuid:pk>/cancel/", steer, {"how": cancel}, name="cancel"),
]

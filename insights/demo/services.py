"""The demo's database. It is asked for as an operator would ask, and is then like any other."""

import uuid
from itertools import count
from typing import Any

import pymongo

from controlplane.accounts.models import Role, Team, User
from controlplane.accounts.services.teams import create_own_team
from controlplane.refusals import Conflict
from provisioning.catalogue import versions
from provisioning.databases import services as databases
from provisioning.domain.tls import connects_with_tls
from provisioning.models import Database, Operation, OperationKind
from provisioning.rolling import services as rolling
from provisioning.runtime import certificates
from provisioning.runtime.operations import Requester
from provisioning.users import connection_strings

PLAN, OLDER, NEWER = "production", "7.0", "8.0"
# Begins the idempotency key of its creation. A name would not do: anyone's database may be called "demo".
MARK = "changeover-demo-"


def operator() -> User:
    if user := User.objects.filter(is_operator=True, is_active=True).order_by("pk").first():
        return user
    raise Conflict("no_operator", "There is no operator to own the demo. `changeover up` makes the first.")


def creation() -> Operation | None:
    """Returns the operation that created the demo's database, if there is one."""
    marked = Operation.objects.filter(kind=OperationKind.CREATE, idempotency_key__startswith=MARK)
    return marked.filter(requested_by__is_operator=True, database__deleted_at=None).first()


def create(user: User) -> Operation:
    owned = Team.objects.filter(memberships__user=user, memberships__role=Role.OWNER)
    team = owned.order_by("created_at").first() or create_own_team(user)
    taken = set(team.databases.live().values_list("name", flat=True))
    name = next(name for n in count(1) if (name := f"demo-{n}".removesuffix("-1")) not in taken)
    return databases.create_database(Requester(user, f"{MARK}{uuid.uuid4()}"), team, name, PLAN, OLDER)


def connect(database: Database) -> pymongo.MongoClient[dict[str, Any]]:
    """Connects with the customer's connection string, and a driver's default retries."""
    trust: dict[str, Any] = (
        {"tlsCAFile": certificates.ca_file()} if connects_with_tls(database.deployment.tls) else {}
    )
    uri = connection_strings.connection_uri(database, ca_file=False)
    return pymongo.MongoClient(uri, appname="demo-shop", socketTimeoutMS=60_000, **trust)


def change_version(user: User, database: Database) -> Operation:
    """Starts an upgrade, or a downgrade after an earlier one, unless a change is under way."""
    if under_way := database.operations.unfinished().filter(kind=OperationKind.CHANGE_VERSION).first():
        return under_way
    deployment = database.deployment
    series = NEWER if deployment.version.startswith(f"{OLDER}.") else OLDER
    return rolling.change_version(Requester(user), deployment, versions.resolve(series).version)


def remove(user: User, database: Database) -> Operation:
    return databases.delete_database(Requester(user), database, backup=False)

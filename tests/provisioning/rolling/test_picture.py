import pytest
from django.utils import timezone

from provisioning.rolling.picture import picture
from tests.support.rows.databases import make_database, make_operation

pytestmark = pytest.mark.django_db

OLD, NEW = "7.0.34", "8.0.23"
CHANGE = {"from": OLD, "version": NEW}


@pytest.fixture
def database(team):
    database = make_database(team)
    assert database.deployment.version == OLD
    for number, role in enumerate(("primary", "secondary", "secondary")):
        put(database, number, role=role, version=OLD, wanted_version=OLD)
    return database


def put(database, number, **fields):
    assert database.deployment.members.filter(number=number).update(**fields)


def rolling(database, kind="change_version", params=CHANGE, **state):
    task = {"step": "roll_check", "state": {"hops": [{"version": params.get("version", OLD)}]} | state}
    return make_operation(
        database, kind, state="running", params=params, memory={"frames": [{"tasks": [task]}]}
    )


def drawn(operation):
    groups = picture(operation, operation.deployment, list(operation.steps.all()))
    return [f"{t.role} {'>'.join(t.modes or t.versions)} {t.label}".strip() for g in groups for t in g.tiles]


def test_an_upgrade_shows_who_is_done_who_restarts_and_who_waits(database):
    put(database, 1, version=NEW, wanted_version=NEW)
    put(database, 2, wanted_version=NEW, planned_restart_at=timezone.now())
    assert drawn(rolling(database)) == [
        f"primary {OLD}>{NEW} Waiting",
        f"secondary {OLD}>{NEW} Done",
        f"restarting {OLD}>{NEW} In progress",
    ]


def test_a_member_is_not_done_on_the_version_in_between(database):
    put(database, 1, version=NEW, wanted_version=NEW)
    operation = rolling(
        database, params=CHANGE | {"version": "8.3.7"}, hops=[{"version": NEW}, {"version": "8.3.7"}]
    )
    assert drawn(operation)[1] == f"secondary {OLD}>{NEW}>8.3.7 Waiting"


def test_a_rollback_points_the_other_way(database):
    put(database, 1, version=NEW, wanted_version=NEW)
    back = database.deployment.members.get(number=2).address
    assert drawn(rolling(database, turned={"state": "cancelled"}, member_seconds={back: 3})) == [
        f"primary {OLD} Not changed",
        f"secondary {NEW}>{OLD} Waiting to roll back",
        f"secondary {NEW}>{OLD} Rolled back",
    ]


def test_a_restart_is_told_by_the_generation(database):
    put(database, 1, generation=1)
    assert drawn(rolling(database, "restart", {}, generation=1))[1:] == [
        f"secondary {OLD} Done",
        f"secondary {OLD} Waiting",
    ]


def test_a_change_of_tls_shows_the_modes(database):
    put(database, 1, wanted_tls="required")
    operation = rolling(
        database, "change_tls", {"from": "off", "tls": "required"}, hops=[{"version": OLD, "tls": "required"}]
    )
    assert drawn(operation)[:2] == ["primary off>required Waiting", "secondary off>required Done"]


def test_a_stepdown_concerns_only_the_primary(database):
    primary = database.deployment.members.get(number=0).address
    operation = rolling(database, "step_down", {}, vacate=primary)
    operation.steps.create(name="step_down", member=primary)
    assert drawn(operation) == [f"primary {OLD} Stepping down", f"secondary {OLD}", f"secondary {OLD}"]


def test_a_cluster_is_grouped_by_part_in_the_order_of_the_upgrade(database):
    for number, part in enumerate(("routers", "shard1", "config")):
        put(database, number, part=part)
    groups = picture(rolling(database), database.deployment, [])
    assert [(group.title, len(group.tiles)) for group in groups] == [
        ("config servers", 1),
        ("shard1", 1),
        ("routers", 1),
    ]


def test_a_change_by_copy_shows_both_sets(database, team):
    operation, copy = rolling(database, params=CHANGE | {"method": "copy"}), make_database(team, "copy")
    copy.deployment.members.update(wanted_version=NEW, version=NEW, role="secondary", should_run=True)
    make_operation(copy, "create", parent=operation, state="succeeded")
    operation.steps.create(name="copy")
    assert drawn(operation)[2:4] == [
        f"secondary {OLD}>{NEW} Serving",
        f"secondary {NEW} Copying",
    ]


def test_a_finished_change_is_drawn_until_another_has_touched_the_members(database):
    operation = make_operation(database, "restart", state="succeeded", started_at=timezone.now())
    assert drawn(operation)[0] == f"primary {OLD} Done"
    make_operation(database, "step_down", state="succeeded", started_at=timezone.now())
    assert drawn(operation) == []

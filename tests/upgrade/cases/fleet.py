"""What operators and Heroku have begun."""

import httpx

from tests.support.databases import Hosted
from tests.support.heroku import basic
from tests.support.waiting import until
from tests.upgrade.cases.data import assert_serves, back_up, create, fill, own_plan
from tests.upgrade.installation import NEW, OLD, PATIENCE_SECONDS


def campaign(home, name):
    """Its canary is being changed, and the other database waits its turn."""
    plan = own_plan(home, name, topology="standalone")
    targets = [create(home, f"{name}_{number}", plan) for number in (1, 2)]
    started = home.post("campaigns/", version=NEW, plans=[plan], emergency=True, canaries=1)
    (canary,) = until(lambda: home.reached(name), PATIENCE_SECONDS)
    operation = home.held({"id": canary["operation"]})
    yield
    home.resumed(operation)
    route = f"campaigns/{started['id']}/"
    until(lambda: home.get(route)["finished_at"], PATIENCE_SECONDS, interval=0.5)
    assert home.get(route)["state"] == "succeeded"
    for database, uri in targets:
        assert database.primary.versions_started == [OLD, NEW]
        assert_serves(uri)


def recover_sandboxes(home, name):
    plan = own_plan(home, name, topology="standalone", sandboxes=20)
    sandbox, _ = create(home, f"{name}_sandbox", plan)
    route = f"shared-deployments/{sandbox.deployment_id}/"
    backup = back_up(home, Hosted(home.stack, home.get(route)["database"], sandbox.deployment_id))
    with sandbox.primary.client() as client:
        lost = client[home.get(f"databases/{sandbox.id}/")["namespace"]]
        for command in ("dropAllUsersFromDatabase", "dropAllRolesFromDatabase", "dropDatabase"):
            lost.command(command)
    operation = home.held(home.post(f"{route}recover/", backup=backup))
    yield
    home.resumed(operation)
    assert_serves(sandbox.uri)


def heroku_add_on(home, name):
    """The present code tells Heroku of a new string, with the grant that the release was given."""
    add_on = home.heroku.add("sandbox", options={"version": OLD})
    url, login = f"{home.stack.url}/heroku/resources", {"Authorization": basic()}
    httpx.post(url, json=add_on.order, headers=login, timeout=60, trust_env=False).raise_for_status()
    until(lambda: add_on.state == "provisioned", PATIENCE_SECONDS)
    fill(first := add_on.uri)
    yield
    assert_serves(first)
    (database,) = home.get(f"databases/?name={add_on.name}")["results"]
    rotated = home.post(f"databases/{database['id']}/users/app/rotate/")["uri"]
    until(lambda: add_on.uri == rotated, PATIENCE_SECONDS / 4)
    assert_serves(add_on.uri)
    assert not home.heroku.malformed

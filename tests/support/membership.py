"""Changing a database's shape through the API, and reading the result from its servers."""

from controlplane.home import Home
from provisioning.domain.layout import MemberConfig
from tests.support.databases import timeline
from tests.support.rolls import Following


def number_of(hosted, server):
    return next(m["number"] for m in hosted.deployment["members"] if m["address"] == server.address)


def _route(hosted, server):
    return f"deployments/{hosted.deployment_id}/members/{number_of(hosted, server)}/"


def ask_to_change(hosted, server, **fields):
    return hosted.api.patch(_route(hosted, server), json=fields)


def ask_to_remove(hosted, server):
    return hosted.api.delete(_route(hosted, server))


def ask_to_resync(hosted, server):
    return hosted.api.post(f"{_route(hosted, server)}resync/")


def ended(hosted, response, state="succeeded"):
    operation = Following(hosted, response).end()
    hosted.forget_servers()
    assert operation["state"] == state, timeline(operation)
    return operation


def refusal(response):
    assert response.status_code in (400, 409), response.text
    return response.json()["code"]


def step_names(operation):
    return [step["name"] for step in operation["steps"] if step["name"] != "wait"]


def warnings(operation):
    return {check["name"]: check["detail"] for check in operation["checks"] if check["result"] == "warning"}


def seats(hosted):
    """By the primary. The product's own record has to say the same."""
    live = {entry["host"]: MemberConfig.from_mongo(entry) for entry in hosted.config["members"]}
    assert live == {m["address"]: MemberConfig.from_mongo(m["config"]) for m in hosted.deployment["members"]}
    return live


def documents(hosted, server, collection):
    namespace = hosted.api.get(f"databases/{hosted.id}/").json()["namespace"]
    with server.client() as client:
        return client[namespace][collection].count_documents({})


def oplog_mb(server):
    with server.client() as client:
        stats = next(client.local["oplog.rs"].aggregate([{"$collStats": {"storageStats": {}}}]))
    return stats["storageStats"]["maxSize"] / 2**20


def member_folders(stack):
    return set(Home(stack.home).members.iterdir())

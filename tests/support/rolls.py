"""Following and steering an operation through the API."""

from contextlib import contextmanager

import pymongo

from tests.support.stack import FINAL_STATES
from tests.support.waiting import until


class Following:
    def __init__(self, hosted, response):
        assert response.status_code == 202, response.text
        self.hosted, self.id = hosted, response.json()["id"]

    @property
    def now(self):
        return self.hosted.api.get(f"operations/{self.id}/").json()

    def until(self, condition, timeout=120):
        def reached():
            operation = self.now
            if found := condition(operation):
                return found
            assert operation["state"] not in FINAL_STATES, f"It ended first: {operation['reason']}"
            return None

        return until(reached, timeout, interval=0.25)

    def until_restart(self, number, state=None):
        """Returns the server that the roll restarts as its first, second or third."""

        def begun(operation):
            restarts = [step for step in operation["steps"] if step["name"] == "restart"]
            return next((s for s in restarts[number - 1 : number] if state in (None, s["state"])), None)

        return self.hosted.server(self.until(begun)["member"])

    def until_waiting(self, words):
        self.until(lambda operation: words in operation["reason"])

    def ask(self, verb):
        response = self.hosted.api.post(f"operations/{self.id}/{verb}/")
        assert response.status_code == 202, response.text

    def pause(self):
        self.ask("pause")
        self.until(lambda operation: operation["state"] == "paused")

    def end(self):
        return self.hosted.stack.wait(self.id, timeout=600)


def start_change(hosted, version="8.0.23", **body):
    return Following(hosted, hosted.post("change-version", version=version, **body))


@contextmanager
def slow_client(primary):
    """A client that never finds the other members, so that the stepdown waits for as long as it may."""
    with pymongo.MongoClient(primary.address, directConnection=True, appname="slow") as client:
        client.admin.command("ping")
        yield


def leftovers(hosted):
    """What a roll borrows, if the servers still have it."""
    primary = hosted.await_healthy()
    with primary.client() as client:
        found = list(client.config.changeover_canary.find())
    if primary.role == "primary" and hosted.config["settings"]["heartbeatIntervalMillis"] != 2000:
        found.append("fast heartbeats")
    return found + list(hosted.stack.home.glob(f"private/jobs/*{hosted.deployment_id}"))

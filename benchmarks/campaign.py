"""A campaign over real replica sets, each under writers with a driver's defaults, at default settings.

Every set belongs to a team of its own, whose notices go to a real SMTP server.
"""

import argparse
import time
from contextlib import ExitStack

from benchmarks.report import spread, verdict
from tests.support.databases import Hosted
from tests.support.mail import Mailbox
from tests.support.stack import FINAL_STATES, Stack
from tests.support.waiting import until
from tests.support.writer import Writer

OLD, NEW = "7.0.34", "8.0.23"
MOST_SECONDS_A_SET = 300


def run_campaign(stack, sets):
    started = stack.api.post("campaigns/", json={"version": NEW, "from_versions": [OLD], "notice_hours": 0})
    assert started.status_code == 201, started.text

    def ended():
        campaign = stack.api.get(f"campaigns/{started.json()['id']}/").json()
        return campaign if campaign["state"] in FINAL_STATES or campaign["halted"] else None

    campaign = until(ended, timeout=MOST_SECONDS_A_SET * sets, interval=0.25)
    assert campaign["state"] == "succeeded", campaign["reason"]
    return campaign


def main(sets, writers):
    mailbox = Mailbox()
    with ExitStack() as held:
        mailbox.start()
        held.callback(mailbox.stop)
        stack = held.enter_context(Stack({"EMAIL_URL": mailbox.url}, versions=[OLD, NEW]))
        owners = [f"owner-{number}@example.com" for number in range(sets)]
        databases = [Hosted.create(stack, OLD, api=stack.api_as(owner)) for owner in owners]
        with ExitStack() as writing:
            loads = [writing.enter_context(Writer(hosted.uri, threads=writers)) for hosted in databases]
            began = time.monotonic()
            campaign = run_campaign(stack, sets)
            seconds = time.monotonic() - began
        assert [hosted.versions for hosted in databases] == [[NEW] * 3] * sets

        def told():
            return sorted(mail["To"] for mail in mailbox.messages if "aintenance" in mail["Subject"])

        until(lambda: len(told()) >= 2 * sets)
        assert told() == sorted(owners * 2)
    acknowledged = sum(len(load.acknowledged) for load in loads)
    print(f"{sets} sets changed in {seconds:.0f} s, under {acknowledged:,} acknowledged writes")
    print(f"Of that, the waves waited {campaign['canary_seconds']} s for the canary's verdict")
    print(f"Each set's longest write gap: {spread(load.longest_gap for load in loads)} s")
    print("Every team had one notice before and one after")
    verdict("Writes lost", sum(len(load.lost) for load in loads), 0)
    verdict("Errors that a writer saw", sum(len(load.errors) for load in loads), 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A campaign over real replica sets under writers.")
    parser.add_argument("--sets", type=int, default=6)
    parser.add_argument("--writers", type=int, default=2, help="Threads for each set.")
    main(**vars(parser.parse_args()))

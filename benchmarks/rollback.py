"""What it costs an application when both changed secondaries abort in the middle of a change.

Once they are verified on 8.0, it creates an index with a collation, which they cannot replicate.
"""

import pymongo

from benchmarks.report import spread, verdict
from tests.support.databases import Hosted
from tests.support.rolls import slow_client, start_change
from tests.support.stack import Stack
from tests.support.writer import Writer

ROUNDS = 3


def longest_gap(stack):
    with Hosted.create(stack) as hosted, pymongo.MongoClient(hosted.uri) as client:
        people = client.get_default_database().people
        people.insert_one({"name": "é"})
        with Writer(hosted.uri, every=0.01) as writer, slow_client(hosted.primary):
            change = start_change(hosted)
            change.until_restart(2, "done")
            people.create_index("name", collation={"locale": "en", "strength": 2})
            state = change.end()["state"]
    print(f"{state}; {len(writer.lost)} of {len(writer.acknowledged)} lost; {len(writer.errors)} errors")
    return writer.longest_gap


if __name__ == "__main__":
    with Stack(versions=["7.0.34", "8.0.23"]) as running:
        gaps = [longest_gap(running) for _ in range(ROUNDS)]
    verdict(f"Writes stop for {spread(gaps, 1)} s. The worst of {ROUNDS}", max(gaps), 20, " s")

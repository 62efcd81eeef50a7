"""A sharded cluster's version change, and turning TLS on, each beside a replica set's version change.

One control plane at its default settings holds a three-member set, and then a cluster of the plan `sharded`:
three config servers, two shards of three and two routers. The writer is that of `benchmarks.change`; on the
cluster its collection is hashed over both shards. Each row has a fresh connection string.
"""

import time
from functools import partial

from benchmarks.change import NEW, OLD, SETTLE_SECONDS
from benchmarks.report import verdict
from tests.support.clusters import Cluster
from tests.support.databases import Hosted
from tests.support.stack import Stack
from tests.support.writer import Writer

EVERY = 0.01


def measure(title, writer, act, beside=None):
    with writer:
        time.sleep(SETTLE_SECONDS)
        began = time.monotonic()
        operation = act()
        seconds = time.monotonic() - began
    assert operation["state"] == "succeeded", operation["reason"]
    print(
        f"{title}: {seconds:.1f} s, {seconds / (beside or seconds):.1f} of the set's change; "
        f"longest gap {writer.longest_gap:.2f} s; {len(writer.errors)} errors; "
        f"{len(writer.lost)} of {len(writer.acknowledged)} acknowledged writes lost",
        flush=True,
    )
    return seconds


def main():
    with Stack(versions=[OLD, NEW]) as stack:
        with Hosted.create(stack, OLD) as one:
            base = measure(f"A set to {NEW}", Writer(one.uri, EVERY), partial(one.change, NEW))
            for mode in ("optional", "required"):
                measure(
                    f"Its TLS to {mode}", Writer(one.uri, EVERY), partial(one.run, "tls", mode=mode), base
                )
        with Cluster.create(stack, OLD, plan="sharded") as cluster:
            for version in (NEW, OLD):
                writer = cluster.writer(every=EVERY)
                seconds = measure(f"A cluster to {version}", writer, partial(cluster.change, version), base)
                verdict("Against a set's change", seconds / base, 3)


if __name__ == "__main__":
    main()

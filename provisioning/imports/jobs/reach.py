"""Tests the connection to an import's source. Reads JSON on standard input, and prints JSON."""

import json
import sys

from controlplane.refusals import Refusal
from provisioning.drivers import sources

if __name__ == "__main__":
    try:
        source = sources.reach(**json.load(sys.stdin))
        json.dump({"namespace": source.place.namespace, "megabytes": source.megabytes}, sys.stdout)
    except Refusal as refusal:
        json.dump({"code": refusal.code, "cause": str(refusal)}, sys.stdout)

"""The check before a live migration. Reads its arguments as JSON on standard input, and prints JSON."""

import sys

import msgspec
import pymongo

from controlplane.refusals import Refusal
from controlplane.text import one_line
from provisioning.domain.checks import Check
from provisioning.drivers import sources
from provisioning.follower import survey
from provisioning.imports.jobs.types import Survey, SurveyArgs

SECONDS = 35


def look(args: SurveyArgs) -> Survey:
    place = args.origin.find()
    with sources.in_our_words(place), pymongo.timeout(SECONDS), place.client() as client:
        found = survey.Source(client, args.databases, place.namespace, is_own=bool(args.origin.own))
        checks = found.checks(args.version, args.is_cluster)
    checks = [Check(each.name, each.result, one_line(each.detail)) for each in checks]
    return Survey(checks, found.databases, found.megabytes)


if __name__ == "__main__":
    answer: object
    try:
        answer = look(msgspec.json.decode(sys.stdin.buffer.read(), type=SurveyArgs))
    except Refusal as refusal:
        answer = {"code": refusal.code, "cause": one_line(str(refusal)), "field": refusal.field}
    sys.stdout.buffer.write(msgspec.json.encode(answer))

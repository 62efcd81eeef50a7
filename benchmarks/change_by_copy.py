"""A change by copy from 7.0 to 8.0 of a three-member set, under a pymongo and a Node application.

The applications and the pause are those of restore_in_place.py. Each update appends its number to a list, so
one that is lost or applied twice shows.
"""

import argparse

from benchmarks import restore_in_place
from benchmarks.report import verdict
from tests.support import journals


def request(hosted):
    body = {"version": restore_in_place.VERSION, "method": "copy"}
    return f"deployments/{hosted.deployment_id}/change-version/", body


def check(hosted, reports):
    for driver, numbers in journals.stored(hosted).items():
        lost, twice = (
            set(reports[driver].acknowledged("write")) - set(numbers),
            len(numbers) - len(set(numbers)),
        )
        verdict(f"  {driver}'s writes that were lost or applied twice", len(lost) + twice, 0)


def main(megabytes=(200, 2048)):
    restore_in_place.main(megabytes, request, "7.0.34", check)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[200, 2048])
    main(**vars(parser.parse_args()))

import json

import pytest

from provisioning.domain import driver_support, feature_changes
from provisioning.domain.checks import Check, Result
from provisioning.domain.driver_support import Handshake, Sighting
from provisioning.domain.feature_changes import Definition, Usage
from provisioning.domain.findings import Finding, check_from_json, combined, judged
from provisioning.domain.versions import Series


def sighting(driver, version, application="shop", address="10.0.0.1", at=None, namespace=None):
    namespaces = frozenset([namespace] if namespace else [])
    return Sighting(Handshake(address, application, driver, version), at is None, at or 0, namespaces)


def of_drivers(sightings, running="7.0", target="8.3", is_shared=False):
    return driver_support.findings(sightings, Series.of(running), Series.of(target), is_shared)


def of_features(running, target, **usage):
    return feature_changes.findings(Usage(**usage), Series.of(running), Series.of(target))


@pytest.mark.parametrize(
    ("driver", "version", "running", "target", "said", "breaks"),
    [
        ("mongo-java-driver", "3.6.2", "7.0", "8.0", "The Java driver 3.6.2 is older than 8.0", False),
        ("mongo-java-driver|legacy", "3.12.14", "8.0", "8.3", "3.12.14 cannot connect to 8.3", True),
        ("mongo-java-driver", "3.6.2", "8.2", "8.3", "cannot connect to 8.3", False),
        ("mongo-java-driver|sync", "4.0.0", "8.0", "8.2", "Upgrade it to 5.2 or later", False),
        ("mongo-csharp-driver", "2.14.1.0", "8.0", "9.0", "cannot connect to 9.0", True),
        ("mongo-csharp-driver", "2.15.0.0", "8.0", "9.0", "is older than 9.0", False),
        ("nodejs|Mongoose", "5.9.2|7.8.0", "7.0", "8.0", "The Node.js driver 5.9.2 is older", False),
        ("mongoc / ext-mongodb:PHP", "1.23.1 / 1.15.0", "6.0", "7.0", "The PHP extension 1.15.0", False),
        ("mongo-go-driver", "v1.8.4", "6.0", "7.0", "Upgrade it to 1.12 or later", False),
        ("PyMongo|c|Motor", "4.17.0|3.7", "8.3", "9.0", "Upgrade it to 4.18 or later", False),
        ("MongoDB Perl Driver", "v2.2.2", "7.0", "8.0", "not in MongoDB's compatibility tables", False),
        ("mongo-java-driver", "unknown", "7.0", "8.0", "not in MongoDB's compatibility tables", False),
    ],
)
def test_an_old_driver_breaks_only_if_the_change_shuts_it_out(driver, version, running, target, said, breaks):
    (finding,) = of_drivers([sighting(driver, version)], running, target)
    assert said in finding.message
    assert (finding.breaks, finding.places) == (breaks, ("shop at 10.0.0.1",))


@pytest.mark.parametrize(
    "client",
    [
        sighting("PyMongo|c", "4.10.1"),
        sighting("nodejs|Mongoose", "6.10.0|8.8.0"),
        sighting("mongoc / mongocxx", "2.0.0 / 4.1.0"),
        sighting("mongo-go-driver", "v1.11.0", "mongodump"),
        sighting("mongo-go-driver", "1.17.3", "mongoexport"),
    ],
)
def test_a_current_driver_is_not_named(client):
    assert of_drivers([client]) == []


@pytest.mark.parametrize(("namespace", "breaks"), [("shop", True), (None, False)])
def test_a_client_that_left_without_a_login_only_warns(namespace, breaks):
    (finding,) = of_drivers([sighting("mongo-java-driver", "3.6.2", at=100, namespace=namespace)])
    assert finding.breaks == breaks


def test_an_application_that_has_left_counts_until_it_comes_back_with_a_newer_driver():
    old = sighting("mongo-java-driver", "3.6.2", at=100)
    assert of_drivers([old])[0].places == ("shop at 10.0.0.1 (connected in the last hour)",)
    assert of_drivers([old, sighting("mongo-java-driver|sync", "5.5.0", address="10.0.0.2")]) == []
    assert of_drivers([old, sighting("mongo-java-driver|sync", "5.5.0", "billing")])
    assert of_drivers([old, sighting("PyMongo", "4.20.0")])
    assert of_drivers([sighting("mongo-java-driver", "3.6.2"), sighting("mongo-java-driver|sync", "5.5.0")])


@pytest.mark.parametrize(("before", "after"), [(None, "shop"), ("shop", None), ("admin", "shop")])
def test_an_upgraded_application_is_cleared_whichever_of_its_logins_the_log_still_has(before, after):
    old = sighting("mongo-java-driver", "3.12.14", at=100, namespace=before)
    assert of_drivers([old, sighting("mongo-java-driver|sync", "5.5.0", namespace=after)]) == []


def test_one_sandbox_does_not_vouch_for_another_with_the_same_application_name():
    old = sighting("mongo-java-driver", "3.6.2", at=100, namespace="ours")
    (finding,) = of_drivers([old, sighting("mongo-java-driver", "5.5.0", namespace="theirs")], is_shared=True)
    assert finding.places == ("shop at 10.0.0.1 (database ours, connected in the last hour)",)


def test_only_the_series_on_the_way_count_and_a_counter_only_warns():
    def series(running, target):
        found = of_features(
            running, target, counted=frozenset({"getLastError", "$where", "$facet", "$match"})
        )
        assert not any(finding.breaks for finding in found)
        return [finding.message.split()[1] for finding in found]

    assert series("6.0", "9.0") == ["7.0", "8.0", "8.3", "9.0"]
    assert series("8.0", "8.3") == ["8.3"]
    assert series("8.0", "8.2") == series("8.0", "7.0") == []


def densify(name, *partitions):
    return [{"$facet": {"a": [{"$densify": {"field": name, "partitionByFields": list(partitions)}}]}}]


def wildcard(projection):
    return [{"key": {"a.b": 1, "$**": 1}, "wildcardProjection": projection}]


def encrypted(query_type):
    return {"fields": [{"path": "a", "queries": [{"queryType": query_type}]}]}


@pytest.mark.parametrize(
    ("fields", "verdicts"),
    [
        ({"pipeline": densify("a.b", "a")}, [True, False, False]),
        ({"pipeline": densify("ab", "a")}, [False, False]),
        ({"pipeline": [{"$set": {"mapReduce": {"$literal": {"$where": 1}}}}]}, []),
        ({"pipeline": [{"$group": {"_id": 1, "": {"$sum": 1}}}]}, [True, True]),
        ({"encrypted_fields": encrypted("rangePreview")}, [True]),
        ({"encrypted_fields": encrypted("suffixPreview")}, [True]),
        ({"encrypted_fields": encrypted("equality")}, []),
        ({"indexes": wildcard({"a": 1})}, [False]),
        ({"indexes": wildcard({"_id": 0})}, [False]),
        ({"indexes": wildcard({"a": 0})}, []),
        ({"indexes": wildcard({"c": 1, "_id": 0})}, []),
        ({"indexes": [{"key": {"$**": 1}, "wildcardProjection": {"c": 0}}]}, []),
        ({"is_time_series": True, "shard_key": ["meta", "control.min.at"]}, [False]),
        ({"is_time_series": True, "shard_key": ["meta"]}, []),
    ],
)
def test_a_definition_is_judged_by_what_it_holds(fields, verdicts):
    found = of_features("7.0", "9.0", definitions=[Definition("shop.orders", **fields)])
    assert [finding.breaks for finding in found] == verdicts


def test_the_findings_of_several_hosts_add_up():
    def answer(*findings):
        return check_from_json(json.loads(json.dumps(judged("drivers", findings).as_json())))

    answers = [
        answer(Finding("Old.", False, ("a",)), Finding("Too old.", True, ("b",))),
        Check("drivers", Result.PASSED, "None."),
        answer(Finding("Too old.", True, ("c", "b"))),
    ]
    assert combined(answers).result == "failed"
    assert combined(answers).detail.startswith("Too old. Found: b and c. Old. Found: a. Fix that first")
    assert combined(answers, accepted=True).result == "warning"
    assert combined([*answers, Check("drivers", Result.DEFERRED, "")], accepted=True).result == "deferred"


def test_thousands_of_places_are_counted_and_not_stored():
    check = combined(
        [judged("features", [Finding("Changed.", False, tuple(f"c{n:04}" for n in range(5000)))])]
    )
    assert check.detail.endswith("c0009 and 4,990 more.")
    assert len(json.dumps(check.as_json())) < 2000

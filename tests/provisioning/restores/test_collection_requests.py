"""Which collections a request names, and what is refused before anything starts."""

import re
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from provisioning.models import Database, Operation
from provisioning.restores import collection_names as names
from provisioning.runtime import members
from tests.support.rows.databases import make_backup, make_database, make_slice
from tests.support.rows.pages import url, words

HOUR = timedelta(hours=1)
LISTING = {
    name: ["_id_"]
    for name in (
        *("orders", "users", "old orders", "a,b", "caf\xe9", "log.2026", "config.flags", "long" * 56),
        *("fs.files", "fs.chunks", "system.views", "billing$invoices", "billing$log.2026", "log$2026"),
    )
}


@pytest.fixture
def database(team):
    return make_database(team)


@pytest.fixture
def backup(database):
    make_slice(database, 10 * HOUR, HOUR)
    return make_backup(database, 9 * HOUR, collections=LISTING)


@pytest.fixture
def ask(api_as, member, database, backup):
    def ask(collections, **fields):
        body = {"collections": collections} | (fields if "at" in fields else {"backup": backup.pk} | fields)
        return api_as(member).post(
            f"/api/v1/databases/{database.pk}/restore-collections/", body, format="json"
        )

    return ask


@pytest.mark.parametrize(
    "typed",
    [
        ["orders", "users", "orders"],
        [" orders\xa0", "", "\ufeff\u201cusers\u201d"],
        ["orders, users,"],
        ["orders;users"],
        ["orders users"],
        ["orders\r\nusers\r\n\r\n"],
        ["[ 'orders', \"users\" ]"],
        ["- orders\n- users"],
        ["orders   [time-series]\nusers    [view]"],
        ["shop.orders", "db.users", "shop$orders"],
    ],
)
def test_a_pasted_list_is_read_like_a_clean_one(typed):
    assert names.read(typed, LISTING, "shop") == (["orders", "users"], [])


@pytest.mark.parametrize(
    ("typed", "keys"),
    [
        ("old orders\na,b", ["old orders", "a,b"]),
        ("cafe\u0301", ["caf\xe9"]),
        ("log.2026, log$2026, config.flags", ["log.2026", "log$2026", "config.flags"]),
        ("billing.invoices billing.log.2026", ["billing$invoices", "billing$log.2026"]),
    ],
)
def test_a_name_may_contain_what_separates_others(typed, keys):
    assert names.read([typed], LISTING, "shop") == (keys, [])


def test_a_bucket_stays_one_under_a_suffix_and_its_halves_are_plain_collections():
    def made(*keys):
        chosen = names.choices(keys, LISTING, "shop", "_old")
        return sorted(choice.new_name for choice in chosen), names.broken_buckets(chosen, LISTING)

    assert made("fs") == made("fs", "fs.files") == (["fs_old.chunks", "fs_old.files"], [])
    assert made("fs.files") == (["fs.files_old"], ["fs"])


@pytest.mark.parametrize(
    ("collections", "suffix", "code", "said"),
    [
        ([], "", "no_collections", "at least one"),
        ([" , "], "", "no_collections", "at least one"),
        (["users", "Order"], "", "unknown_collection", "“Order”. Did you mean orders?"),
        (["new orders"], "", "unknown_collection", "“new orders”"),
        (["system.views"], "", "invalid_collection", "reserved by MongoDB"),
        (["admin.system.users"], "", "invalid_collection", "reserved by MongoDB"),
        (["local$oplog.rs"], "", "invalid_collection", "reserved by MongoDB"),
        (["x" * 300], "", "invalid_collection", "255 bytes"),
        ([f"c{n}" for n in range(201)], "", "too_many_collections", "at most 200"),
        (["long" * 56], "_restored", "name_too_long", "238 bytes"),
        (["orders"], "a b", "invalid_suffix", "letters"),
        (["orders"], "$old", "invalid_suffix", "letters"),
    ],
)
def test_a_request_that_cannot_work_names_the_cause(ask, collections, suffix, code, said):
    refusal = ask(collections, suffix=suffix)
    assert (refusal.status_code, refusal.json()["code"]) == (400, code)
    assert said in refusal.json()["detail"]
    assert not Operation.objects.filter(kind="restore_collections")


def test_a_name_that_the_backup_lacks_may_be_there_at_a_later_time(ask):
    at = (timezone.now() - 2 * HOUR).isoformat()
    assert ask(["younger"], at=at).json()["params"]["collections"] == ["younger"]


def test_a_database_at_a_limit_or_deleted_takes_none(ask, database):
    Database.objects.update(restriction="files")
    assert ask("orders").json()["code"] == "restricted"
    type(database.deployment).objects.update(state="deleted")
    assert ask("orders").json()["code"] == "not_ready"


def test_suspended_ttls_show_as_a_pause_that_leaves_the_ttl_monitor_on(ask, api_as, member, database):
    Database.objects.update(ttls_suspended_at=timezone.now())
    route, deployment = f"/api/v1/databases/{database.pk}/", database.deployment
    assert api_as(member).get(route).json()["expiry_paused_at"]
    assert not members.launch(deployment, "127.0.0.1:1", deployment.spec).is_expiry_paused
    ask("orders")
    assert api_as(member).post(f"{route}resume-expiry/").json()["code"] == "restore_in_progress"


def test_the_page_offers_the_backups_names_and_starts_only_what_it_has_shown(
    browse_as, member, database, backup
):
    browser, address = browse_as(member), url("restore_collections", database) + f"?backup={backup.pk}"

    def post(suffix, page=None):
        confirmed = re.findall(r'name="confirmed" value="(.+?)"', page.text) if page else []
        fields = {"backup": backup.pk, "ticked": ["fs", "billing$invoices"], "collections": "users\r\n"}
        return browser.post(address, fields | {"suffix": suffix, "confirmed": confirmed})

    offered = re.findall(r'name="ticked" value="(.+?)"', browser.get(address).text)
    assert {"orders", "fs", "billing$invoices"} <= set(offered) - {"fs.files", "system.views"} == set(offered)
    first = post("_old")
    assert "billing.invoices_old" in words(first)
    edited = post("_older", first)
    assert "fs_older.chunks" in words(edited)
    assert post("_older", edited).status_code == 302
    params = Operation.objects.get(kind="restore_collections").params
    assert (params["collections"], params["suffix"]) == (["fs", "billing$invoices", "users"], "_older")


def test_the_page_shows_how_it_read_a_time_and_which_names_it_cannot_know_yet(
    browse_as, member, database, backup
):
    at = (timezone.now() - 2 * HOUR).replace(microsecond=0)
    typed = f"{at.astimezone(ZoneInfo('Asia/Kolkata')):%Y-%m-%d %H:%M:%S}"
    fields = {"at": typed, "time_zone": "Asia/Kolkata", "ticked": ["orders"], "collections": "younger"}
    review = words(browse_as(member).post(url("restore_collections", database), fields))
    assert f"as of {typed} IST ({at:%Y-%m-%d %H:%M:%S} UTC), the restore creates: orders younger" in review
    assert "The backup does not list younger" in review

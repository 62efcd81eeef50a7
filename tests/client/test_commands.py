"""The commands against the API's real views and rows. No worker runs, so operations stay queued."""

import io
import json
import re
from argparse import ArgumentTypeError, _SubParsersAction
from contextlib import nullcontext
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from alerts.models import Alert, AlertChannel
from changeover_client import arguments
from changeover_client.cli import build_parser, run
from changeover_client.exits import Exit
from controlplane.accounts.models import Membership, Role
from controlplane.accounts.services import service_accounts
from controlplane.accounts.services.tokens import create_token
from provisioning.models import Database, Operation
from tests.support.pagerduty import KEY
from tests.support.rows.databases import make_backup, make_database, make_operation, make_slice
from tests.support.stack import CHECKOUT

MANUAL = CHECKOUT / "docs" / "command-line.md"


@pytest.fixture
def ctl(client, owner, monkeypatch, capsys, pauses):
    def through_django(_, request, timeout):
        answer = client.generic(
            request.method, request.selector, request.data or b"", "application/json", headers=request.headers
        )
        return nullcontext(
            SimpleNamespace(status=answer.status_code, headers=answer.headers, read=answer.getvalue)
        )

    def ctl(*words, by=owner, exits=0):
        monkeypatch.setenv("CHANGEOVER_TOKEN", by if isinstance(by, str) else create_token(by, "test"))
        code = run([str(word) for word in words])
        printed = capsys.readouterr()
        assert code == exits, printed
        return json.loads(printed.out) if "--json" in words else printed.out + printed.err

    monkeypatch.setattr("urllib.request.OpenerDirector.open", through_django)
    monkeypatch.setenv("CHANGEOVER_URL", "http://127.0.0.1")
    monkeypatch.delenv("CHANGEOVER_TEAM", raising=False)
    return ctl


@pytest.fixture
def shop(team):
    return make_database(team)


def test_a_database_is_named_by_name_or_id_as_people_paste_them(ctl, team):
    database = make_database(team, "Café & shop")
    make_database(team, "café & shop")
    for typed in (" Cafe\u0301\u00a0 & shop\u200b\n", database.pk, f'"{str(database.pk).upper()}"'):
        assert ctl("show", typed, "--json")["id"] == str(database.pk)
    named_like_an_id = make_database(team, "0" * 32)
    assert ctl("show", "0" * 32, "--json")["id"] == str(named_like_an_id.pk)


@pytest.mark.parametrize("name", ["", " ", "\u200b"])
def test_an_empty_name_matches_nothing(ctl, shop, name):
    assert "name is empty" in ctl("delete", name, "--yes", exits=2)
    assert "name is empty" in ctl("operations", "--database", name, exits=2)
    assert "No team named" in ctl("delete", "shop", "--team", name, "--yes", exits=4)
    assert not Operation.objects.exists()


def test_an_operators_bare_name_never_hits_a_customers_database(ctl, shop, team, other_team, operator):
    assert str(shop.pk) in ctl("delete", "shop", "--yes", by=operator, exits=4)
    ctl("delete", shop.pk, "--team", other_team.pk, "--yes", by=operator, exits=4)
    assert not Operation.objects.exists()
    assert ctl("--team", team.name, "show", "shop", "--json", by=operator)["id"] == str(shop.pk)


def test_a_name_in_two_of_ones_teams_needs_the_team(ctl, shop, other_team, owner, monkeypatch):
    other = make_database(other_team)
    Membership.objects.create(team=other_team, user=owner, role=Role.OWNER)
    assert {str(shop.pk), str(other.pk)} <= set(ctl("show", "shop", exits=2).split())
    assert ctl("list").split()[:7] == ["NAME", "STATE", "PLAN", "VERSION", "SIZE", "ID", "TEAM"]
    monkeypatch.setenv("CHANGEOVER_TEAM", other_team.name)
    assert (
        [found["id"] for found in ctl("list", "--json")]
        == [ctl("show", "shop", "--json")["id"]]
        == [str(other.pk)]
    )


def test_a_service_account_works_in_its_team(ctl, shop, team, owner):
    token = service_accounts.create(owner, team, "CI", Role.MEMBER).secret
    assert ctl("connection", "shop", by=token).startswith("mongodb://app:")
    assert ctl("create", "ci", "--plan", "single", "--no-wait", "--json", by=token)["state"] == "queued"
    ctl("delete", "shop", "--yes", by=token, exits=5)


def test_a_list_has_every_page_and_no_control_character(ctl, team, monkeypatch):
    monkeypatch.setattr("changeover_client.client.PAGE_SIZE", 2)
    for name in ("b", "注文", "c\x9b2J", "A", "d"):
        make_database(team, name)
    assert [line.partition("ready")[0] for line in ctl("list").splitlines()[1:]] == [
        *("A     ", "b     ", "c 2J  ", "d     ", "注文  ")
    ]


def test_a_dry_run_names_the_price_and_a_key_makes_a_rerun_start_nothing(ctl, shop):
    words = ["create", "blog", "--plan", "single", "--no-wait"]
    assert "$" in ctl(*words, "--dry-run")
    assert not Operation.objects.exists()
    first, again = (ctl(*words, "--idempotency-key", "build-7", "--json") for _ in range(2))
    assert first["id"] == again["id"] == str(Operation.objects.get().pk)
    assert ctl(*words, "--json", exits=3)["code"] == "name_taken"


def test_a_change_of_version_can_be_rerun_with_its_key(ctl, shop):
    make_operation(shop)
    words = ["change-version", "shop", "8.0", "--no-wait", "--idempotency-key", "release-7", "--json"]
    assert ctl(*words)["id"] == ctl(*words)["id"]


def test_each_kind_of_refusal_has_its_exit_code(ctl, shop, viewer, outsider, monkeypatch):
    assert "Choose from" in ctl("create", "blog", "--plan", "gold", exits=3)
    assert "no database 'shop'" in ctl("connection", "shop", by=outsider, exits=4)
    assert "member role" in ctl("connection", "shop", by=viewer, exits=5)
    assert ctl("list", "--json", by="0" * 64, exits=5)["code"] == "authentication_failed"
    assert "Only operators" in ctl("campaigns", exits=5)
    assert "no mongodb+srv" in ctl("connection", "shop", "--srv", exits=3)
    assert ctl("create", "--json", exits=2)["code"] == "usage"
    assert "CHANGEOVER_TOKEN" in ctl("list", by="", exits=2)
    monkeypatch.delenv("CHANGEOVER_URL")
    assert "CHANGEOVER_URL" in ctl("list", exits=2)


@pytest.mark.parametrize(
    "words", [["delete"], ["restore", "--in-place", "--backup", "latest"], ["finalize-version"]]
)
def test_what_cannot_be_undone_is_confirmed(ctl, shop, monkeypatch, words):
    make_backup(shop, timedelta(hours=1))
    monkeypatch.setattr("sys.stdin", io.StringIO("shop\n"))
    assert "add --yes" in ctl(*words, "shop", exits=2)
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: "y\n"))
    assert "not its name" in ctl(*words, "shop", exits=2)
    assert not Operation.objects.exclude(kind="backup").exists()


def test_a_restore_in_place_asks_about_the_time_as_the_server_reads_it(ctl, shop, monkeypatch, time_machine):
    def answer():
        time_machine.shift(90)
        return "shop\n"

    time_machine.move_to(timezone.now().replace(microsecond=0), tick=False)
    make_backup(shop, timedelta(hours=9))
    make_slice(shop, timedelta(hours=10), timedelta(hours=1))
    at, words = timezone.now() - timedelta(hours=2), ["restore", "shop", "--in-place", "--at", "2 hours ago"]
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert f"since {at:%F %T} UTC. To confirm" in ctl(*words, exits=2)
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True, readline=answer))
    ctl(*words, "--no-wait")
    assert Operation.objects.get(kind="restore_in_place").params["at"] == at.isoformat()


def test_its_name_typed_at_a_terminal_deletes_a_database(ctl, shop, monkeypatch):
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: "shop\n"))
    ctl("delete", "shop", "--no-backup", "--no-wait")
    assert Operation.objects.values_list("kind", "params__backup").get() == ("delete", False)


def test_an_expiry_is_set_extended_and_removed(ctl, shop):
    def hours_left(name):
        return round((Database.objects.get(name=name).expires_at - timezone.now()).total_seconds() / 3600)

    ctl("create", "ci", "--plan", "single", "--expires-in", "2h", "--no-wait")
    assert (hours_left("ci"), "Expires" in ctl("show", "ci")) == (2, True)
    assert ("expires at" in ctl("expire", "ci", "1d"), hours_left("ci")) == (True, 24)
    assert "never expires" in ctl("expire", "ci", "Never")
    assert "add --yes" in ctl("expire", "shop", "60", exits=2)
    assert not Database.objects.exclude(expires_at=None).exists()


def test_a_migration_needs_a_source_and_a_cutover_one_that_is_ready(ctl, shop, monkeypatch):
    monkeypatch.delenv("CHANGEOVER_SOURCE_URI", raising=False)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert "CHANGEOVER_SOURCE_URI" in ctl("migrate", "new", "--plan", "single", exits=2)
    operation = make_operation(shop, "migrate", state="running", reason="Waiting: copying")
    assert "Waiting: copying" in ctl("cut-over", "shop", "--yes", exits=3)
    Operation.objects.update(asks="Cut over")
    assert "Stop the writes" in ctl("cut-over", "shop", exits=2)
    assert not Operation.objects.get().is_approved
    ctl("cut-over", operation.pk, "--yes", "--timeout", "1", exits=8)
    assert Operation.objects.get().is_approved


def test_a_dry_run_that_the_command_lacks_is_refused_and_not_run_for_real(ctl, shop):
    words = ["restore", "shop", "--at", "2027-01-01", "--yes", "--dry-run"]
    for kind in (["--in-place"], ["--collections", "orders"]):
        assert "--dry-run works only with --name" in ctl(*words, *kind, exits=2)


def test_a_database_stands_for_its_operation_only_while_that_is_clear(ctl, shop):
    first, second = (make_operation(shop) for _ in range(2))
    assert str(second.pk) in ctl("operations", "cancel", "shop", exits=2)
    assert "cancelled" in ctl("operations", "cancel", second.pk)
    assert ctl("operations", "cancel", "shop", "--json")["id"] == str(first.pk)
    assert "restart: cancelled" in ctl("operations", "show", "shop")
    assert ctl("operations", "--database", "shop", "--limit", "1").count("cancelled") == 1


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("{}", "ascii"),
        ("{}\r\n\r\n", "utf-8-sig"),
        ("{}\r\n", "utf-16"),
        ('# CI\nexport CHANGEOVER_TOKEN="{}"\n', "utf-8"),
    ],
)
def test_a_token_file_is_read_however_it_was_saved(ctl, owner, tmp_path, text, encoding):
    (tmp_path / "token").write_bytes(text.format(create_token(owner, "file")).encode(encoding))
    assert ctl("whoami", "--token-file", tmp_path / "token", by="wrong").startswith(owner.email)


@pytest.mark.parametrize(
    "words",
    [
        ["list", "--token", "ab" * 32],
        ["--token", "ab" * 32, "list"],
        ["list", "--token-file", "ab" * 32],
        ["migrate", "shop", "--plan", "single", "--source", "mongodb://ann:abab@db.example.com"],
        ["migrate", "shop", "--plan", "single", "--source-file", "mongodb://ann:abab@db.example.com"],
        ["migrate", "mongodb://ann:abab@db.example.com", "--plan", "single"],
        ["show", "mongodb+srv://ann:abab@db.example.com/shop"],
        ["list", "--uri=mongodb://ann:abab abab@db.example.com"],
    ],
)
def test_a_secret_given_as_an_argument_is_not_repeated(ctl, words):
    assert "abab" not in ctl(*words, exits=2)


def test_plans_and_versions_are_listed(ctl):
    assert re.search(r"^production +replica_set .* \$\d+", ctl("plans"), re.MULTILINE)
    assert re.search(r"^8\.0\.23 +stable", ctl("versions"), re.MULTILINE)


def test_an_alert_is_listed_snoozed_and_acknowledged(ctl, shop):
    Alert.objects.create(
        key="k", team=shop.team, database=shop, kind="no_primary", severity="critical", since=timezone.now()
    )
    [listed] = ctl("alerts", "--database", "shop", "--json")
    assert "snoozed until" in ctl("alerts", "snooze", listed["id"], "2h")
    assert "not snoozed" in ctl("alerts", "snooze", listed["id"], "0")
    assert ctl("alerts", "acknowledge", listed["id"]).endswith(": acknowledged.\n")
    assert ctl("alerts").splitlines()[1].split()[2:4] == ["critical", "acknowledged"]
    assert ctl("alerts", "--state", "firing", "--json") == []


def test_an_operator_previews_starts_and_steers_a_campaign(ctl, shop, operator):
    words = ["campaigns", "start", "8.0", "--from-versions", "7.0,6.0", "--emergency", "--canaries", "0"]
    assert "Deployments: 1" in ctl(*words, "--dry-run", by=operator)
    assert "every team" in ctl(*words, "--team", "any", by=operator, exits=2)
    assert "plans" in ctl(*words, "--plans", "", by=operator, exits=3)
    assert ctl("campaigns", "--json", by=operator) == []
    started = ctl(*words, "--timeout", "1", "--json", by=operator, exits=8)
    assert (started["version"], started["canaries"], started["emergency"]) == ("8.0.23", 0, True)
    ctl("campaigns", "pause", started["id"], by=operator)
    assert "campaigns resume" in ctl("campaigns", "follow", started["id"], by=operator, exits=7)
    ctl("campaigns", "resume", started["id"], "--no-wait", by=operator)
    ctl("campaigns", "cancel", started["id"], "--no-wait", by=operator)
    assert started["id"] in ctl("campaigns", by=operator)


@pytest.mark.parametrize(
    ("typed", "minutes"),
    [("90", 90), ("1.5 Hours", 90), ("06:30", 390), ("1 week, 1\u00a0day", 11520), ("10s", 1)],
)
def test_the_server_reads_a_length_of_time(ctl, shop, typed, minutes):
    ctl("expire", "shop", typed, "--yes")
    assert round((Database.objects.get().expires_at - timezone.now()).total_seconds() / 60) == minutes


@pytest.mark.parametrize("typed", ["", "-1", "1,5h", "1 month", "500ms", "nan", "1h30"])
def test_an_unclear_timeout_is_refused(typed):
    with pytest.raises(ArgumentTypeError, match="such as 90s"):
        arguments.seconds(typed)


def test_a_channel_is_added_listed_and_deleted_and_its_key_is_never_shown(ctl, operator, tmp_path):
    (key := tmp_path / "key").write_text(f"{KEY}\r\n")
    words = ["channels", "add", "PagerDuty", "--destination-file", key, "--fleet"]
    ctl(*words, exits=5)
    said = ctl(*words, "--min-severity", "critical", by=operator)
    channel = AlertChannel.objects.get()
    assert (channel.destination, channel.team, channel.min_severity) == (KEY, None, "critical")
    said += ctl("channels", by=operator)
    assert (said.count(str(channel.pk)), ctl("channels", "--json")) == (2, [])
    said += ctl("channels", "delete", channel.pk, by=operator)
    assert not AlertChannel.objects.live().exists()
    assert KEY not in said


@pytest.mark.parametrize("words", [["pagerduty", KEY], [KEY], ["slack", "x", f"https://a.invalid/{KEY[:9]}"]])
def test_a_channels_secret_is_refused_as_an_argument_and_not_repeated(ctl, words):
    assert KEY[:9] not in ctl("channels", "add", *words, exits=2)


def test_a_test_message_that_nothing_sends_ends_the_wait(ctl):
    assert "still unsent" in ctl("channels", "add", "email", "oncall@example.com", "--test", exits=8)


def every_parser(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            for child in action.choices.values():
                yield from every_parser(child)


def test_every_command_and_option_has_its_help():
    parsers = list(every_parser(build_parser()))
    assert [parser.prog for parser in parsers if not parser.description] == []
    options = [(parser.prog, action) for parser in parsers for action in parser._actions]
    assert [(prog, o.option_strings) for prog, o in options if o.option_strings and not o.help] == []


def test_the_manual_has_every_command_and_exit_code_and_only_options_that_exist():
    manual, parsers = MANUAL.read_text(), list(every_parser(build_parser()))[1:]
    options = {option for parser in parsers for action in parser._actions for option in action.option_strings}
    assert set(re.findall(r"(?<![-\w])--[a-z][a-z-]+", manual)) - options == set()
    commands = {parser.prog.split()[1] for parser in parsers}
    assert [command for command in commands if not re.search(rf"`{command}[` ]", manual)] == []
    assert re.findall(r"^\| (\d+) \|", manual, re.MULTILINE) == [str(code.value) for code in Exit]


def test_a_token_on_standard_input_leaves_a_deletion_unconfirmed(ctl, shop, owner, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(create_token(owner, "pipe").encode())))
    assert "add --yes" in ctl("delete", "shop", "--token-file", "-", by="wrong", exits=2)


def test_a_restores_point_is_read_as_pasted_and_cannot_be_empty(ctl, shop):
    words = ["restore", "shop", "--in-place", "--yes"]
    assert "--at: it is empty" in ctl(*words, "--at", "", exits=2)
    assert "no backup yet" in ctl(*words, "--backup", " Latest\r", exits=4)

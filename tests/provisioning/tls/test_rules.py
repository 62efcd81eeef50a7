import json
import textwrap
from datetime import UTC, datetime
from itertools import pairwise, permutations

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import PrivateFormat

from controlplane.refusals import Refusal
from provisioning.domain import certificates, clients, tls
from provisioning.domain.clients import Client
from provisioning.domain.spec import Spec
from provisioning.drivers import trust
from provisioning.tls.rules import allow_list, uploads
from tests.support.pki import Pki, make
from tests.support.stack import CHECKOUT

PKI = Pki()
LEAF = PKI.leaf("10.0.0.5", "*.DB.example.com")
CHAIN = PKI.middle.pem + PKI.root.pem
CLEAN = LEAF.pem + CHAIN + LEAF.key


def checked(text, name="10.0.0.5", public=()):
    return uploads.checked(text, name, datetime.now(UTC), lambda: public)


def whole(leaf):
    return leaf.pem + CHAIN + leaf.key


@pytest.mark.parametrize(("start", "end"), list(permutations(tls.MODES_IN_ORDER, 2)))
def test_members_and_the_control_plane_understand_each_other_all_the_way(start, end):
    takes = {"off": {False}, "accepted": {False, True}, "optional": {False, True}, "required": {True}}
    modes = [start, *tls.modes_between(start, end, is_lone=False)]
    assert modes[-1] == end
    for one, other in pairwise(modes):
        assert {tls.connects_with_tls(one), tls.connects_with_tls(other)} <= takes[one] & takes[other]
    if end != "accepted":
        for stored, following in pairwise([start, *tls.modes_between(start, end, is_lone=True)]):
            assert tls.connects_with_tls(stored) in takes[following]


def test_a_process_from_before_tls_still_meets_its_spec_and_each_mode_needs_a_restart():
    assert Spec("7.0.34").stamp.digest == "3f0c35e5924a"
    assert len({Spec("7.0.34", tls=mode).stamp for mode in tls.MODES_IN_ORDER}) == 4


def test_only_scratch_servers_and_others_servers_are_reached_without_a_deployments_access():
    def files_with(words):
        sources = (
            p
            for app in ("provisioning", "insights", "alerts", "fleet", "changeover_cli")
            for p in (CHECKOUT / app).rglob("*.py")
        )
        found = [path for path in sources if words in path.read_text()]
        # Many packages have a services.py.
        return {f"{p.parent.name}/services" if p.stem == "services" else p.stem for p in found}

    # `schema` changes only the user of a login that it is given.
    assert files_with('"authSource":') == {"connections", "uri", "connection_strings", "schema"}
    assert files_with("pymongo.MongoClient(") == {
        "connections",
        "dumps",
        "canary",
        "demo/services",
    }


@pytest.mark.parametrize("name", ["10.0.0.5", "db.example.com", "a" * 60 + ".example.com"])
def test_a_client_accepts_the_installations_own_for_that_name_only(name):
    now = datetime.now(UTC)
    issued = certificates.issue(certificates.new_authority(now), name, now)
    assert trust.why_refused(issued, name) is None
    assert "mismatch" in trust.why_refused(issued, "10.0.0.6")
    assert "PRIVATE" not in repr(issued)


@pytest.mark.parametrize(
    "pasted",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " "),
        CLEAN.replace("\n", ""),
        CLEAN.replace("\n", "\u00a0\u200b\n\n"),
        json.dumps(CLEAN),
        textwrap.indent(CLEAN, "    "),
        textwrap.indent(CLEAN, "> "),
        f"\ufeffBag Attributes\n{LEAF.key}subject=x\n{PKI.root.pem}{LEAF.pem}{PKI.middle.pem}{LEAF.pem}",
        LEAF.pem + CHAIN + LEAF.key_as(PrivateFormat.TraditionalOpenSSL) + Pki("Other").root.pem,
    ],
    ids=range(9),
)
def test_pem_as_people_paste_it_gives_the_same(pasted):
    assert checked(pasted) == (
        certificates.Credentials(LEAF.pem + PKI.middle.pem, LEAF.key, PKI.root.pem),
        False,
    )


def test_a_public_root_can_be_left_out_and_a_certificate_can_be_its_own_root():
    given, is_public = checked(LEAF.pem + PKI.middle.pem + LEAF.key, public=[PKI.root.certificate])
    assert (given.root, is_public) == (PKI.root.pem, True)
    lone = make("db", names=["10.0.0.5"])
    assert trust.why_refused(checked(lone.pem + lone.key)[0], "10.0.0.5") is None


def test_a_wildcard_covers_one_label():
    assert checked(CLEAN, "One.db.example.com")
    for name in ("db.example.com", "a.b.db.example.com"):
        with pytest.raises(Refusal, match=f"need DNS:{name}"):
            checked(CLEAN, name)


def with_old_middle():
    middle = make("Old Issuing", PKI.root, is_authority=True, days=(-10, -2))
    leaf = make("db", middle, ["10.0.0.5"])
    return leaf.pem + middle.pem + PKI.root.pem + leaf.key


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("", "no_certificate", "BEGIN CERTIFICATE"),
        (LEAF.pem.replace("CERTIFICATE", "CERTIFICATE REQUEST"), "no_certificate", "signing request"),
        (LEAF.pem + CHAIN, "no_key", "no private key"),
        (CLEAN[:-40], "invalid_pem", "cut short"),
        (CLEAN[:100] + CLEAN[140:], "invalid_certificate", "damaged"),
        (CLEAN[:-100] + CLEAN[-60:], "invalid_key", "damaged"),
        (CLEAN + PKI.root.key, "several_keys", "only the host's"),
        (LEAF.pem + CHAIN + PKI.leaf().key, "key_mismatch", "does not belong"),
        (LEAF.pem + CHAIN + LEAF.key_as(PrivateFormat.PKCS8, b"pw"), "key_encrypted", "passphrase"),
        (
            LEAF.pem + CHAIN + LEAF.key_as(PrivateFormat.TraditionalOpenSSL, b"pw"),
            "key_encrypted",
            "passphrase",
        ),
        (whole(PKI.leaf("10.0.0.5", key=rsa.generate_private_key(65537, 1024))), "unsuitable_key", "2048"),
        (whole(PKI.leaf("10.0.0.5", key=ed25519.Ed25519PrivateKey.generate())), "unsuitable_key", "P-256"),
        (
            whole(PKI.leaf("10.0.0.6", "db.test")),
            "wrong_name",
            "need IP:10.0.0.5, and are DNS:db.test and IP:10.0.0.6",
        ),
        (whole(make("10.0.0.5", PKI.middle)), "wrong_name", "it has none"),
        (whole(PKI.leaf("10.0.0.5", usage="CLIENT_AUTH")), "not_for_servers", "serverAuth"),
        (whole(PKI.leaf("10.0.0.5", days=(-9, -1))), "certificate_expired", "of db expired at"),
        (whole(PKI.leaf("10.0.0.5", days=(1, 9))), "certificate_not_yet_valid", "not valid before"),
        (with_old_middle(), "certificate_expired", "Old Issuing expired"),
        (LEAF.pem + PKI.root.pem + LEAF.key, "chain_incomplete", "certificate of Example Issuing"),
        (
            LEAF.pem + PKI.middle.pem + Pki().root.pem + LEAF.key,
            "chain_incomplete",
            "certificate of Example Root",
        ),
        (CLEAN + "".join(PKI.leaf().pem for _ in range(8)), "chain_too_long", "at most 10"),
        (CLEAN + " " * 70_000, "pem_too_long", "65,536"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_wrong_certificate_is_refused_with_its_cause_and_without_its_key(text, code, words):
    with pytest.raises(Refusal, match=words) as caught:
        checked(text)
    assert caught.value.code == code
    assert LEAF.key.splitlines()[1] not in str(caught.value)


def test_a_handshake_finds_an_issuer_that_is_no_authority():
    leaf = make("db", signer := PKI.leaf(subject="web"), ["10.0.0.5"])
    assert "invalid CA" in trust.why_refused(checked(whole(leaf) + signer.pem)[0], "10.0.0.5")


def test_addresses_as_people_paste_them():
    typed = [
        "\ufeff 10.1.0.0/16, '203.0.113.7';2001:DB8::1 # office, 1.1.1.1\r\n",
        "",
        "203.0.113.7/32\t10.2.0.0/255.255.0.0",
    ]
    allowed = allow_list.checked(typed)
    assert allowed == ["10.1.0.0/16", "10.2.0.0/16", "203.0.113.7/32", "2001:db8::1/128"]
    assert [allow_list.admits(allowed, each) for each in ("10.1.9.9", "10.3.0.1")] == [True, False]


@pytest.mark.parametrize(
    "typed",
    [
        "10.0.0.1 # office\r10.0.0.2",
        '["10.0.0.1", "10.0.0.2"]',
        "- 10.0.0.1\n  \u2022 10.0.0.2",
    ],
)
def test_no_address_is_lost_to_a_comment_or_a_lists_marks(typed):
    assert allow_list.checked([typed]) == ["10.0.0.1/32", "10.0.0.2/32"]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        *(
            (each, "neither an address")
            for each in ("app.example.com", "1.2.3.4:80", "1.2.3.4-9", "010.0.0.1", "fe80::1%eth0")
        ),
        *((each, "holds no address") for each in ("", '""', "# 10.0.0.1")),
        ("0.0.0.0", "No client has the address"),
        ("10.0.0.5/24", "address 10.0.0.5 or all of 10.0.0.0/24"),
        ("::ffff:1.2.3.4", "as IPv4: 1.2.3.4"),
        pytest.param(" ".join(f"10.0.0.{n}" for n in range(101)), "at most 100", id="too many"),
    ],
)
def test_a_wrong_address_is_refused(typed, words):
    with pytest.raises(Refusal, match=words):
        allow_list.checked([typed])


def test_an_application_counts_as_without_tls_until_it_has_left_that_way_and_come_back_with_it():
    def losing(*sightings):
        found = clients.merged(Client("10.0.0.9", "web", *sighting) for sighting in sightings)
        return bool(clients.shut_out(found, needs_tls=True))

    assert losing((False, False, 1))
    assert not losing((False, False, 1), (True, True, 2))
    assert losing((False, True, 1), (False, False, 2), (True, True, 3))
    assert losing((True, True, 1), (False, False, 2))
    assert losing((None, True, 0), (True, True, 2))

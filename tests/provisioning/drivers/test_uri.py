"""Parsing alone: nothing here connects or looks a name up."""

import random
import string
from contextlib import suppress
from urllib.parse import quote

import pytest

from controlplane.refusals import Refusal
from provisioning.drivers.uri import parse

CLEAN = "mongodb://u:p%40ss@a:1,b:2,c:3/app?replicaSet=rs&tls=true"


def refusal_of(text):
    with pytest.raises(Refusal) as raised:
        parse(text)
    return raised.value


def test_three_hosts():
    found = parse("mongodb://u:p@a:1,b:2,c:3/app?replicaSet=rs")
    assert (found.hosts, found.database, found.options) == (
        ("a:1", "b:2", "c:3"),
        "app",
        {"replicaSet": "rs"},
    )
    assert dict(found.login) == {"username": "u", "password": "p", "authSource": "app"}


@pytest.mark.parametrize(
    "pasted",
    [
        f"  {CLEAN}\r\n",
        f'"{CLEAN}"',
        f"' {CLEAN} '",
        f"\u201c{CLEAN}\u201d",
        f"`{CLEAN}`",
        f"<{CLEAN}>",
        f"\ufeff{CLEAN}\u200b\u00a0",
        f"export MONGODB_URI='{CLEAN}'",
        f"MONGO_URL={CLEAN}",
        f'"uri": "{CLEAN}",',
        f'mongosh "{CLEAN}" --apiVersion 1',
        CLEAN.replace("mongodb", "MongoDB"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("b:2,", "B:2,\n  "),
        CLEAN.replace("c:3", "c:3,a:1"),
        CLEAN.replace("&", "&amp;"),
        CLEAN.replace("&", "\\&"),
        CLEAN.replace("tls=true", "SSL=True"),
        f"{CLEAN}&ssl=true&replicaset=rs&replicaSet=",
        f"{CLEAN}&sslValidate=true&w=1&w=majority",
        f"{CLEAN}&retryWrites=true&w=majority&appName=me@work&",
    ],
)
def test_as_pasted(pasted):
    assert parse(pasted) == parse(CLEAN)


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("tls=false&tlsInsecure=false", {"tls": False}),
        ("tlsInsecure=true&tlsAllowInvalidCertificates=true", {"tlsInsecure": True}),
    ],
)
def test_a_tls_option_that_only_repeats_another_is_dropped(query, options):
    assert parse(f"mongodb://db/?{query}").options == options


def test_defaults():
    found = parse("mongodb://db,[::1]?authSource=x")
    assert (found.hosts, found.login) == (("db:27017", "[::1]:27017"), ())


@pytest.mark.parametrize("scheme", ["mongodb", "mongodb+srv"])
@pytest.mark.parametrize("character", "@:/?#[]%")
@pytest.mark.parametrize("shape", ["hunter{}zebra", "1234{}zebra", "{}hunter", "hunter{}"])
def test_an_unescaped_character_is_named_as_the_cause(scheme, character, shape):
    refusal = refusal_of(f"{scheme}://user:{shape.format(character)}@db.example.com/app?tls=true")
    assert refusal.code == "unescaped_password"
    assert not any(part in str(refusal) for part in ("hunter", "zebra", "1234"))


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        ("db.example.com:27017", "starts with mongodb://"),
        ("postgres://u:hunter@db/app", "starts with mongodb://"),
        (f"{CLEAN} {CLEAN}", "Give one connection string"),
        ("mongodb://u:<db_password>@db", "placeholder"),
        ("mongodb://u@db", "no password"),
        ("mongodb://u:hunter", "Host 1"),
        ("mongodb://u:hunter@", "1 to 50 hosts"),
        ("mongodb://db:70000", "port"),
        ("mongodb://%2Ftmp%2Fmongodb.sock", "Host 1"),
        ("mongodb+srv://a.example.com:27017", "no port"),
        ("mongodb://db/?tls=maybe", "true or false"),
        ("mongodb://db/?tls=true&ssl=false", "tls (ssl is its other name) is given twice"),
        ("mongodb+srv://a.example.com/?SSL=false&tls=true", "given twice"),
        ("mongodb://db/?authSource=hunter&authsource=admin", "authSource is given twice"),
        ("mongodb://db/?ssl=false&tlsCAFile=hunter.pem", "tlsCAFile contradicts tls=false"),
        ("mongodb://db/?tls=false&tlsInsecure=true", "tlsInsecure contradicts tls=false"),
        ("mongodb://db/?tlsInsecure=true&tlsAllowInvalidHostnames=false", "contradicts tlsInsecure=true"),
        ("mongodb://db/?w=majority?tls=true", "with & between"),
        ("mongodb://db/?w=majority, ssl=true", "with & between"),
        ("mongodb://db/??tls=true", "with & between"),
        ("mongodb://db/?sslmode=require", "Write tls=true"),
        ("mongodb://db/?authMechanism=MONGODB-AWS", "authMechanism"),
        ("mongosh mongodb://db --password hunter", "other arguments"),
        pytest.param("mongodb://" + "a," * 5000, "at most 8000", id="too long"),
    ],
)
def test_refusals_name_the_cause_and_quote_no_secret(pasted, cause):
    assert cause in str(refusal_of(pasted))
    assert "hunter" not in str(refusal_of(pasted))


def passwords(alphabet):
    chance = random.Random(1)
    return ["".join(chance.choices(alphabet, k=chance.randint(1, 8))) for _ in range(3000)]


def test_any_escaped_password_comes_through():
    for password in passwords(string.printable + "\xe9\u200b\u201c\U0001f511"):
        assert parse(f'"mongodb://u:{quote(password, safe="")}@db/"').password == password


def test_a_raw_password_is_refused_or_read_whole_and_never_taken_for_a_host():
    for password in passwords("ab1@:/?#[]&=,;.'\"+ "):
        with suppress(Refusal):
            found = parse(f"mongodb://u:{password}@db:5/app")
            assert (found.hosts, found.password) == (("db:5",), password)


def test_the_password_is_not_in_a_repr():
    assert "hunter" not in repr(parse("mongodb://u:hunter@db/?tlsCertificateKeyFilePassword=hunter"))

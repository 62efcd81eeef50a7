"""Connection strings, as people paste them. No message quotes any part that could be a password."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from pymongo.common import URI_OPTIONS_VALIDATOR_MAP
from pymongo.errors import PyMongoError
from pymongo.uri_parser import parse_uri

from controlplane.refusals import Refusal
from controlplane.text import bare

MAX_LENGTH = 8000
MAX_HOSTS = 50
DNS_SECONDS = 5
# The others would have Changeover fetch credentials with its own host's identity.
MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-1", "MONGODB-X509", "PLAIN")
# The rest tune an application's driver, and mean nothing here.
TEXT_OPTIONS = (
    *("authSource", "authMechanism", "replicaSet", "srvServiceName"),
    *("tlsCAFile", "tlsCRLFile", "tlsCertificateKeyFile", "tlsCertificateKeyFilePassword"),
)
FLAG_OPTIONS = ("tls", "tlsInsecure", "tlsAllowInvalidCertificates", "tlsAllowInvalidHostnames")
_OPTION_NAMES = {name.lower(): name for name in (*TEXT_OPTIONS, *FLAG_OPTIONS)} | {"ssl": "tls"}

_SCHEME = re.compile(r"mongodb(\+srv)?://", re.IGNORECASE | re.ASCII)
_CLOSERS = {'"': '"', "'": "'", "`": "`", "<": ">", "\u201c": "\u201d", "\u2018": "\u2019"}
_PARTS = re.compile(r"(?:(?P<user>[^/?@]*)@)?(?P<hosts>[^/?@]*)(?:/(?P<path>[^?@]*))?(?:\?(?P<query>.*))?")
_HOST = re.compile(r"(?P<name>[\w.-]{1,253}|\[[0-9a-f:.]{2,45}\])(?::(?P<port>[0-9]{1,5}))?")
# An option in another's value, where it would go unread.
_SWALLOWED = re.compile(rf"[?,\s]({'|'.join(_OPTION_NAMES)})=", re.IGNORECASE)
_UNESCAPED = re.compile(r"[:/?#\[\]@]|%(?![0-9a-fA-F]{2})")


@dataclass(frozen=True)
class ConnectionString:
    # "host:port"; for mongodb+srv, the one name to look up.
    hosts: tuple[str, ...]
    is_srv: bool = False
    database: str = ""
    username: str = ""
    password: str | None = field(default=None, repr=False)
    options: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def auth_source(self) -> str:
        is_external = self.options.get("authMechanism") in ("MONGODB-X509", "PLAIN")
        return self.options.get("authSource") or ("$external" if is_external else self.database or "admin")

    @property
    def login(self) -> tuple[tuple[str, Any], ...]:
        login = {name: value for name, value in self.options.items() if name.startswith("tls")}
        if self.username or self.options.get("authMechanism") == "MONGODB-X509":
            login |= {
                "username": self.username or None,
                "password": self.password,
                "authSource": self.auth_source,
                "authMechanism": self.options.get("authMechanism"),
            }
        return tuple((name, value) for name, value in login.items() if value is not None)


def parse(pasted: str) -> ConnectionString:
    """Parse a pasted connection string, without touching the network."""
    is_srv, rest = _unwrapped(pasted)
    parts = _PARTS.fullmatch(rest)
    if not parts:
        raise _unescaped()
    options = _options(parts["query"] or "")
    username, password = _credentials(parts["user"])
    if username and password is None and options.get("authMechanism") != "MONGODB-X509":
        raise _invalid("It names a user but no password. Write user:password before the @.")
    database = unquote((parts["path"] or "").strip().rstrip("/")).partition(".")[0]
    return ConnectionString(_hosts(parts["hosts"], is_srv), is_srv, database, username, password, options)


def resolved(given: ConnectionString) -> ConnectionString:
    """Fill in the hosts and options that DNS has for a mongodb+srv name."""
    if not given.is_srv:
        return given
    name, service = given.hosts[0], given.options.get("srvServiceName")
    try:
        found = parse_uri(f"mongodb+srv://{name}/", connect_timeout=DNS_SECONDS, srv_service_name=service)
    except (PyMongoError, ValueError) as error:
        cause = f"DNS has no usable SRV record for {name}: {error}"
        raise Refusal("srv_lookup_failed", cause, field="uri") from None
    from_dns = {_OPTION_NAMES.get(key.lower(), key): value for key, value in found["options"].items()}
    hosts = tuple(f"{host}:{port}" for host, port in found["nodelist"])
    return ConnectionString(
        hosts[:MAX_HOSTS], False, given.database, given.username, given.password, from_dns | given.options
    )


def _unwrapped(pasted: str) -> tuple[bool, str]:
    """Extract what follows the scheme from a line of a shell, a .env file, JSON or a wrapped email."""
    if len(pasted) > MAX_LENGTH:
        raise _invalid(f"A connection string has at most {MAX_LENGTH} characters.")
    text = bare(f"^{pasted.encode(errors='replace').decode()}$")[1:-1]
    schemes = list(_SCHEME.finditer(text))
    if len(schemes) != 1:
        raise _invalid("Give one connection string, which starts with mongodb:// or mongodb+srv://.")
    before, rest = text[: schemes[0].start()].rstrip(), text[schemes[0].end() :]
    # A quote may be part of the password, so the closing one is looked for after it.
    login, at, tail = rest.rpartition("@")
    if closer := _CLOSERS.get(before[-1:]):
        tail = tail.partition(closer)[0]
    tail = bare(tail.strip().rstrip(";,"))
    if re.search(r"\s--?[a-zA-Z]", tail):
        raise _invalid("Give the connection string alone, without the command's other arguments.")
    return bool(schemes[0][1]), re.sub(r"\s*[\r\n]\s*", "", login + at + tail)


def _credentials(text: str | None) -> tuple[str, str | None]:
    if text is None:
        return "", None
    username, colon, password = text.partition(":")
    if re.fullmatch(r"<\w*password>|\*{3,}|\$\{\w+\}", password, re.IGNORECASE):
        raise _invalid("The password is still a placeholder. Put the real one in its place.")
    if not username:
        raise _invalid("There is an @ but no user name before it.")
    if _UNESCAPED.search(username) or _UNESCAPED.search(password):
        raise _unescaped()
    try:
        # Not unquote_plus, which pymongo uses: for MongoDB's own tools a + is a +.
        decoded = unquote(username, errors="strict"), unquote(password, errors="strict")
    except UnicodeDecodeError:
        raise _unescaped() from None
    if "\0" in "".join(decoded):
        raise _unescaped()
    return decoded[0], decoded[1] if colon and password else None


def _hosts(text: str, is_srv: bool) -> tuple[str, ...]:
    entries = [entry.strip() for entry in text.lower().split(",") if entry.strip()]
    if not 1 <= len(entries) <= MAX_HOSTS:
        raise _invalid(f"A connection string names 1 to {MAX_HOSTS} hosts.")
    hosts = [_host(entry, number) for number, entry in enumerate(entries, 1)]
    if not is_srv:
        return tuple(dict.fromkeys(f"{name}:{port or 27017}" for name, port in hosts))
    if len(hosts) > 1 or hosts[0][1]:
        raise _invalid("mongodb+srv:// takes one name and no port. For a list of hosts, use mongodb://.")
    return (hosts[0][0],)


def _host(entry: str, number: int) -> tuple[str, int | None]:
    match = _HOST.fullmatch(entry)
    labels = match["name"].removesuffix(".").split(".") if match else []
    if not match or not all(0 < len(label) < 64 for label in labels) or not entry.isascii():
        raise _invalid(f"Host {number} is not a name or an address with an optional :port.")
    if match["port"] and not 0 < int(match["port"]) < 65536:
        raise _invalid(f"The port of host {number} is not between 1 and 65535.")
    return match["name"], int(match["port"]) if match["port"] else None


def _options(query: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    pairs = _pairs(query)
    for key, text in pairs:
        name = _OPTION_NAMES.get(key)
        if name and (value := _option_value(name, text)) != "" and options.setdefault(name, value) != value:
            alias = " (ssl is its other name)" if name == "tls" else ""
            raise _invalid(f"The option {name}{alias} is given twice, with different values. Keep one.")
    unknown = {key for key, _ in pairs} - URI_OPTIONS_VALIDATOR_MAP.keys() - _OPTION_NAMES.keys()
    if "tls" not in options and any("ssl" in key or "tls" in key for key in unknown):
        raise _invalid("It has a TLS option that MongoDB does not know. Write tls=true or tls=false.")
    return _with_consistent_tls(options)


def _pairs(query: str) -> list[tuple[str, str]]:
    """Return each option's name in lower case, and its value."""
    pairs = []
    for pair in filter(str.strip, re.split(r"&amp;|\\?&|;", query)):
        key, equals, value = (part.strip() for part in pair.partition("="))
        # Otherwise this ? is in the password, and what seemed the host is its first half.
        if "@" in pair and not (equals and key.lower() in URI_OPTIONS_VALIDATOR_MAP):
            raise _unescaped()
        if not equals or _SWALLOWED.search(pair.strip()):
            raise _invalid("Options are written name=value, with & between them.")
        pairs.append((key.lower(), unquote(value)))
    return pairs


def _with_consistent_tls(options: dict[str, Any]) -> dict[str, Any]:
    """Refuse TLS options that contradict each other, and drop those that only repeat another."""
    if options.get("tls") is False:
        implied = {name: False for name in options if name.startswith("tls") and name != "tls"}
        overriding = "tls=false"
    elif "tlsInsecure" in options:
        implied = {name: options["tlsInsecure"] for name in options if name.startswith("tlsAllowInvalid")}
        overriding = f"tlsInsecure={str(options['tlsInsecure']).lower()}"
    else:
        return options
    for name, value in implied.items():
        if options[name] != value:
            raise _invalid(f"The option {name} contradicts {overriding}. Keep one of the two.")
    return {name: value for name, value in options.items() if name not in implied}


def _option_value(name: str, value: str) -> str | bool:
    if name in FLAG_OPTIONS:
        if value.lower() not in ("true", "false"):
            raise _invalid(f"The option {name} is true or false.")
        return value.lower() == "true"
    if name != "authMechanism":
        return value
    if value.upper() not in (*MECHANISMS, "DEFAULT"):
        raise _invalid(f"Changeover cannot log in with that authMechanism. It knows {', '.join(MECHANISMS)}.")
    return "" if value.upper() == "DEFAULT" else value.upper()


def _invalid(cause: str) -> Refusal:
    return Refusal("invalid_uri", cause, field="uri")


def _unescaped() -> Refusal:
    return Refusal(
        "unescaped_password",
        "The password or user name holds an unescaped character. Percent-encode it: write @ as %40, "
        ": as %3A, / as %2F, ? as %3F, # as %23, [ as %5B, ] as %5D and % as %25.",
        field="uri",
    )

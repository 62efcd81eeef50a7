"""Every secret of a running stack, found from the models and the settings rather than from a list."""

import json
import re
import sqlite3
from contextlib import closing
from html import escape
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import psycopg
from django.apps import apps

from controlplane.encryption import EncryptedTextField, cipher
from controlplane.home import Home

SECRET_NAME = re.compile(r"(^|_)(KEY|SECRET|PASSWORD|SALT|TOKEN)$")
_PRINT_SETTINGS = (
    "import json; from django.conf import settings as s; "
    "print(json.dumps({name: getattr(s, name) for name in dir(s) if name.isupper()}, default=str))"
)


def encrypted_columns():
    """By "Model.field": the table and the column."""
    return {
        f"{model.__name__}.{field.name}": (model._meta.db_table, field.column)
        for model in apps.get_models()
        for field in model._meta.fields
        if isinstance(field, EncryptedTextField)
    }


def sql_of(stack):
    if url := stack.env["DATABASE_URL"]:
        return psycopg.connect(url, autocommit=True, connect_timeout=30)
    return closing(sqlite3.connect(Home(stack.home).private / "state.sqlite3", timeout=30))


def in_columns(stack, sql):
    """(name, secret) for what the encrypted columns hold at this moment."""
    key = cipher((Home(stack.home).private / "encryption.key").read_text().strip())
    for name, (table, column) in encrypted_columns().items():
        for (stored,) in sql.execute(f"""SELECT "{column}" FROM {table} WHERE "{column}" != ''""").fetchall():
            yield from ((name, secret) for secret in secrets_in(key.decrypt(stored).decode()))


def in_settings(stack):
    """(name, secret). The secret is empty for a setting that the stack has not been given."""
    values = json.loads(stack.manage("shell", "--no-imports", "--command", _PRINT_SETTINGS))
    # Libraries read these themselves.
    values |= {name: value for name, value in stack.env.items() if name.startswith("AWS_")}
    for name, value in values.items():
        if name == "DNS_KEY":
            yield name, value.rpartition(":")[2]
        elif SECRET_NAME.search(name):
            yield name, value
        elif name.endswith("_KEY_FILE"):
            yield name.removesuffix("_FILE"), Path(value).read_text().strip()
        elif name == "HEARTBEAT_URL":
            yield name, urlsplit(value).path.rpartition("/")[2]
        elif name.endswith("_URL") and value and (password := urlsplit(value).password):
            yield name, unquote(password)


def secrets_in(text):
    """The parts of a stored value that would be a leak by themselves."""
    if "PRIVATE KEY" in text:
        return [line for line in text.splitlines() if len(line) == 64]
    if password := re.search(r"://[^:/]*:([^@]+)@", text):
        return [unquote(password[1])]
    if "storedKey" in text:
        return [scram[name] for scram in json.loads(text).values() for name in ("storedKey", "serverKey")]
    if text.startswith('{"collection"'):  # A past query, whose values are the customer's.
        return re.findall(r"'([^']+)'", text)
    if text.startswith(("{", "[")):
        return [value for name, value in dict(json.loads(text)).items() if "password" in name.lower()]
    # A channel's destination can be an email address, which is there to be shown.
    return [] if re.fullmatch(r"\S+@\S+\.\w+", text) else [text]


def spellings(secret):
    return {secret, quote(secret, safe=""), quote(secret), escape(secret), json.dumps(secret)[1:-1]}

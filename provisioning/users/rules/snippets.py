"""Code that connects to a database, ready to paste."""

import json
import re
import shlex
from dataclasses import dataclass

from controlplane.refusals import Refusal
from controlplane.text import bare
from provisioning.domain.text import listed
from provisioning.domain.tls import CA_FILE

READ_PREFERENCES = {
    "primary": "Always the newest data.",
    "primaryPreferred": "The primary, or a secondary during an election.",
    "secondary": "Only secondaries, which may be behind.",
    "secondaryPreferred": "Secondaries, which may be behind, or the primary if none answers.",
    "nearest": "Any member that answers quickly, which may be behind.",
}

PYTHON = """\
from pymongo import MongoClient

uri = {uri}
client = MongoClient(uri)  # Make one, and share it.
db = client.get_default_database()
print(db.list_collection_names())
"""
NODE = """\
import {{ MongoClient }} from "mongodb";

const uri = {uri};
const client = new MongoClient(uri); // Make one, and share it.
const db = client.db();
console.log(await db.listCollections().map(({{ name }}) => name).toArray());
await client.close();
"""
RUBY = """\
require 'mongo'

uri = {uri}
client = Mongo::Client.new(uri) # Make one, and share it.
puts client.database.collection_names
client.close
"""


@dataclass(frozen=True)
class Snippet:
    language: str
    title: str
    code: str


def snippets(uri: str) -> list[Snippet]:
    # A JSON string is also one in Python and in JavaScript. In Ruby it would run what follows a #.
    quoted = json.dumps(uri, ensure_ascii=False)
    for_ruby = "'" + re.sub(r"['\\]", r"\\\g<0>", uri) + "'"

    def note(mark: str) -> str:
        needs = f"{mark} Needs {CA_FILE}, from the Security page, in the working directory.\n"
        return needs if f"tlsCAFile={CA_FILE}" in uri else ""

    return [
        Snippet("shell", "Shell", f"{note('#')}mongosh {shlex.quote(uri)}\n"),
        Snippet("python", "Python", note("#") + PYTHON.format(uri=quoted)),
        Snippet("node", "Node", note("//") + NODE.format(uri=quoted)),
        Snippet("ruby", "Ruby", note("#") + RUBY.format(uri=for_ruby)),
    ]


def checked_preference(typed: str) -> str:
    """Returns the read preference's standard name. Drivers have others, such as SECONDARY_PREFERRED."""
    plain = re.sub(r"[\s_:-]", "", bare(typed)).lower() or "primary"
    if found := next((name for name in READ_PREFERENCES if name.lower() == plain), None):
        return found
    cause = f"There is no read preference {typed[:40]!r}. Choose {listed([*READ_PREFERENCES], 'or')}."
    raise Refusal("unknown_read_preference", cause, field="read_preference")


def with_preference(uri: str, preference: str) -> str:
    return uri if preference == "primary" else f"{uri}&readPreference={preference}"


def masked(uri: str) -> str:
    return re.sub(r":[^:@/]+@", ":••••••••@", uri, count=1)

"""The definitions of customers' roles. A scope is one database's name, or `ALL`."""

from dataclasses import dataclass, field, replace

from provisioning.domain.grants import ALL, Grant
from provisioning.drivers.connections import Document

WRITER, READER, ADMIN = "customer", "customer_reader", "customer_admin"
PLAIN_WRITER, PLAIN_READER = "customer_plain", "customer_plain_reader"
DUMP, RESTORE, MONITOR = "mongodump", "mongorestore", "customer_monitor"
ADMINISTERING = [
    *("compact", "dropDatabase", "validate", "reIndex", "killAnyCursor", "enableSharding"),
    *("planCacheRead", "planCacheWrite", "planCacheIndexFilter", "getShardVersion"),
]
# Not the built-in clusterMonitor: it reads the oplog, which holds the keys that sign cluster times.
MONITORING = [
    *("replSetGetStatus", "replSetGetConfig", "serverStatus", "hostInfo", "top", "connPoolStats"),
    *("inprog", "killop", "listDatabases", "listSessions", "listShards", "getParameter"),
    "getDefaultRWConcern",
]
LOOKING = ["find", "collStats", "listIndexes"]
READING = {*LOOKING, "indexStats", "listCollections", "dbStats", "planCacheRead", "getShardVersion", "getLog"}
# What mongodump reads of a whole deployment, and sh.status() of a cluster. Our passwords are random, so
# their hashes cannot be guessed. For others, see `without_hashes`.
DUMPED = {
    "admin": ["system.users", "system.roles", "system.version"],
    "config": ["settings", "version", "shards", "databases", "collections", "chunks", "tags", "mongos"],
}


@dataclass(frozen=True)
class Role:
    name: str
    home: str
    privileges: list[Document]
    inherits: list[str] = field(default_factory=list)

    @property
    def reference(self) -> Document:
        return {"role": self.name, "db": self.home}

    @property
    def definition(self) -> Document:
        return {"privileges": self.privileges, "roles": self.inherits}


def roles_for(grant: Grant, own: str, is_sandbox: bool = False) -> list[Role]:
    roles = [plain(scope, writes=False) for scope in grant.reads]
    if grant.is_plain:
        return roles + [plain(scope, grant.writes) for scope in grant.scopes(own)]
    for scope in grant.scopes(own):
        roles += [writer(scope, is_sandbox), restorer(scope)] if grant.writes else [reader(scope)]
        roles += [dumper(scope), *([administrator(scope)] if grant.is_admin else [])]
    return roles + ([monitor()] if grant.is_admin else [])


def grant_in(references: list[Document], own: str) -> Grant:
    """Returns the grant that `roles_for` has given these roles for."""
    names = {each["role"] for each in references}
    written, read = (
        tuple(sorted(scope_of(each["db"]) for each in references if each["role"] == name))
        for name in (PLAIN_WRITER, PLAIN_READER)
    )
    if written or read:
        return Grant(bool(written), False, written or read, read if written else (), is_plain=True)
    scopes = sorted(scope_of(each["db"]) for each in references if each["role"] in (WRITER, READER))
    return Grant(WRITER in names, ADMIN in names, () if scopes == [own] else tuple(scopes))


def dedicated(name: str, home: str) -> Role | None:
    """Returns the full definition of a dedicated deployment's role, if that can change anything."""
    scope, (tool_scope, _, tool) = scope_of(home), name.rpartition(".")
    if tool == RESTORE:
        return restorer(tool_scope)
    changing = (writer(scope, is_sandbox=False), plain(scope, writes=True), administrator(scope))
    return next((role for role in changing if role.name == name), None)


def read_only(role: Role) -> Role:
    if not dedicated(role.name, role.home):
        return role
    privileges = [
        each | {"actions": actions}
        for each in role.privileges
        if (actions := [action for action in each["actions"] if action in READING])
    ]
    inherits = [name.replace("readWrite", "read") for name in role.inherits]
    return replace(role, privileges=privileges, inherits=inherits)


def without_hashes(role: Role) -> Role:
    """Leaves out the ways to a password's hash. The log can quote a slow write of one."""
    if (role.name, role.home) != (ADMIN, "admin"):
        return role
    privileges = [
        each
        for each in role.privileges
        if each["resource"].get("collection") != "system.users" and "getLog" not in each["actions"]
    ]
    return replace(role, privileges=privileges)


def scope_of(home: str) -> str:
    return ALL if home == "admin" else home


def _home(scope: str) -> str:
    return "admin" if scope == ALL else scope


def _built_in(name: str, scope: str) -> list[str]:
    return [f"{name}AnyDatabase" if scope == ALL else name]


def on(scope: str, actions: list[str], collection: str = "") -> Document:
    """Returns a privilege. An empty name leaves out system collections, and `local` and `config`."""
    return {"resource": {"db": "" if scope == ALL else scope, "collection": collection}, "actions": actions}


def on_buckets(scope: str, action: str, series: str = "") -> Document:
    return {"resource": {"db": "" if scope == ALL else scope, "system_buckets": series}, "actions": [action]}


def _with_profile(scope: str, actions: list[str]) -> list[Document]:
    return [on(scope, actions), on(scope, ["find"], "system.profile")]


def tuning_actions(is_sandbox: bool) -> list[str]:
    """With `enableProfiler` comes `slowms`, which is one setting for the whole process."""
    return ["indexStats", "collMod", *([] if is_sandbox else ["enableProfiler"])]


def writer(scope: str, is_sandbox: bool) -> Role:
    privileges = _with_profile(scope, tuning_actions(is_sandbox))
    return Role(WRITER, _home(scope), privileges, _built_in("readWrite", scope))


def plain(scope: str, writes: bool) -> Role:
    """MongoDB's own role, inside one of ours that a restriction can narrow."""
    name, built_in = (PLAIN_WRITER, "readWrite") if writes else (PLAIN_READER, "read")
    return Role(name, _home(scope), [], _built_in(built_in, scope))


def narrowed_plain_writer(scope: str, privileges: list[Document]) -> Role:
    return replace(plain(scope, writes=False), name=PLAIN_WRITER, privileges=privileges)


def narrowed_writer(scope: str, actions: list[str], further: list[Document]) -> Role:
    return Role(WRITER, _home(scope), _with_profile(scope, actions) + further, _built_in("read", scope))


def reader(scope: str) -> Role:
    return Role(READER, _home(scope), _with_profile(scope, ["indexStats"]), _built_in("read", scope))


def dumper(scope: str) -> Role:
    """The dump tools move a time series as its buckets, and only a role in `admin` can name those."""
    return Role(f"{scope}.{DUMP}", "admin", [on_buckets(scope, "find")])


def restorer(scope: str) -> Role:
    """A dump can hold documents that are older than their validator."""
    unvalidated = [on(scope, ["bypassDocumentValidation"], name) for name in ("", "system.js")]
    return Role(f"{scope}.{RESTORE}", "admin", [on_buckets(scope, "insert"), *unvalidated])


def administrator(scope: str) -> Role:
    privileges = [on(scope, ADMINISTERING), on(scope, ["dropCollection", "collStats"], "system.profile")]
    privileges.append(on(scope, ["find", "dropCollection"], "system.views"))
    if scope == ALL:
        privileges += [on(db, LOOKING, name) for db, names in DUMPED.items() for name in names]
        # The log quotes slow queries in every database.
        privileges.append({"resource": {"cluster": True}, "actions": ["getLog"]})
        privileges += [on_buckets(scope, "compact"), on("config", ["listCollections", "dbStats"])]
    return Role(ADMIN, _home(scope), privileges)


def monitor() -> Role:
    sizes = [on("local", ["collStats"], "oplog.rs"), on("local", ["listCollections", "dbStats"])]
    # The shell's rs.printSecondaryReplicationInfo() counts the set's configurations first.
    configuration = on("local", ["find"], "system.replset")
    cluster = {"resource": {"cluster": True}, "actions": MONITORING}
    return Role(MONITOR, "admin", [cluster, configuration, *sizes])

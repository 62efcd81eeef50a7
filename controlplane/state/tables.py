"""SQL's rows as JSON and back, the same on SQLite and PostgreSQL.

The models are those that the applied migrations describe, and not today's. So a release can back up the
schema of an earlier one, and restore an earlier one's archive before it migrates it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import msgspec
from cryptography.fernet import InvalidToken, MultiFernet
from django.apps import apps
from django.core.management.color import no_style
from django.db import DatabaseError, OperationalError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Expression, Field, ForeignKey, Model, Q, TextField
from django.db.models.functions import Cast
from django.utils import timezone
from django.utils.duration import duration_string

from controlplane.encryption import EncryptedTextField, as_stored, cipher
from controlplane.state.archive import Contents, Manifest, Table, later_release

# A login that has been ended since must not come back.
LEFT_OUT = ("django_session",)
ROWS_AT_ONCE = 1000

Migrations = Collection[tuple[str, str]]


def applied_migrations() -> list[tuple[str, str]]:
    return sorted(MigrationRecorder(connection).applied_migrations())


def is_damaged_sqlite() -> bool:
    if connection.vendor != "sqlite":
        return False
    try:
        with connection.cursor() as cursor:
            return cursor.execute("PRAGMA quick_check(1)").fetchone() != ("ok",)
    except OperationalError:
        return False  # Locked or out of reach, which `require_sql` says.
    except DatabaseError:
        return True


def unknown_among(migrations: Migrations) -> set[tuple[str, str]]:
    return set(migrations) - set(MigrationLoader(None).graph.nodes)


def _models(migrations: Migrations, is_migrated: bool = False) -> dict[str, type[Model]]:
    """Returns the models by table. If SQL is known to be migrated, today's save a second of CPU."""
    registry = apps if is_migrated else MigrationLoader(None).project_state(list(migrations)).apps
    return {model._meta.db_table: model for model in registry.get_models(include_auto_created=True)}


def dump(contents: Contents, is_migrated: bool = False, omitted: Mapping[str, Q] | None = None) -> Manifest:
    """Writes every table as of one moment, without blocking writers."""
    with _snapshot():
        migrations, taken_at, tables = applied_migrations(), timezone.now(), {}
        for name, model in _models(migrations, is_migrated).items():
            if name not in LEFT_OUT:
                fields = model._meta.concrete_fields
                wanted = model._base_manager.exclude((omitted or {}).get(name, Q()))
                rows = wanted.order_by().values_list(*map(_column, fields)).iterator(ROWS_AT_ONCE)
                count = contents.put_rows(name, _encodable(rows, fields))
                tables[name] = Table([str(field.column) for field in fields], count)
    return Manifest(taken_at.isoformat(), list(map(list, migrations)), tables, sql=connection.vendor)


@contextmanager
def _snapshot() -> Iterator[None]:
    # Django's own transactions would take SQLite's write lock, and see others' commits on PostgreSQL.
    is_sqlite = connection.vendor == "sqlite"
    with connection.cursor() as cursor:
        cursor.execute("BEGIN DEFERRED" if is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def _column(field: Field) -> Expression | str:
    """Reads most columns as text. Making objects of them only to print those would triple the time."""
    if isinstance(field, EncryptedTextField):
        return as_stored(field.name)
    return Cast(field.attname, TextField()) if _kind(field) in FROM_TEXT else field.attname


def _kind(field: Field) -> str:
    return _kind(field.target_field) if isinstance(field, ForeignKey) else field.get_internal_type()


def _encodable(rows: Iterable[tuple[Any, ...]], fields: Sequence[Field]) -> Iterator[list[Any]]:
    writers = [(place, WRITERS[kind]) for place, kind in enumerate(map(_kind, fields)) if kind in WRITERS]
    for row in map(list, rows):
        for place, write in writers:
            if row[place] is not None:
                row[place] = write(row[place])
        yield row


def _uuid(text: str) -> str:
    """SQLite keeps one without its dashes."""
    return text if "-" in text else f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"


def _moment(text: str) -> datetime:
    """SQLite keeps one in UTC, without saying so."""
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


FROM_TEXT: dict[str, Callable[[Any], Any]] = {
    "UUIDField": _uuid,
    "DateTimeField": _moment,
    "JSONField": msgspec.Raw,
}
WRITERS = FROM_TEXT | {"DurationField": duration_string}


def opens(contents: Contents, manifest: Manifest, is_migrated: bool = False) -> bool:
    """Returns whether an archive's keys open every one of its secrets."""
    keys, models = contents.keys, _models([(app, name) for app, name in manifest.migrations], is_migrated)
    try:
        ring = MultiFernet(map(cipher, [keys["encryption.key"], *keys.get("encryption.retired", "").split()]))
        for name, table in manifest.tables.items():
            for field in models[name]._meta.concrete_fields:
                if isinstance(field, EncryptedTextField):
                    place = table.columns.index(str(field.column))
                    for token in filter(None, (row[place] for row in contents.rows(name))):
                        ring.decrypt(token)
    except (InvalidToken, ValueError):
        return False
    return True


def require_known(manifest: Manifest) -> None:
    if unknown_among([(app, name) for app, name in manifest.migrations]):
        raise later_release()


@contextmanager
def loading(contents: Contents, manifest: Manifest) -> Iterator[None]:
    """Loads the archive's rows in today's schema, in one transaction that includes the block."""
    migrations = [(app, name) for app, name in manifest.migrations]
    # SQLite alters tables only with its checks off, and cannot turn them off inside a transaction.
    unchecked = connection.constraint_checks_disabled() if connection.vendor == "sqlite" else nullcontext()
    with unchecked, transaction.atomic():
        _drop_all()
        _migrate(migrations)
        models = _models(migrations)
        with connection.cursor() as cursor:
            # Migrations have seeded some.
            for statement in connection.ops.sql_flush(no_style(), list(models)):
                cursor.execute(statement)
            for name, table in manifest.tables.items():
                _insert(models[name], table, contents.rows(name))
            for statement in connection.ops.sequence_reset_sql(no_style(), list(models.values())):
                cursor.execute(statement)
        connection.check_constraints()
        _migrate(MigrationLoader(None).graph.leaf_nodes())
        yield


def _drop_all() -> None:
    """Drops Changeover's tables, and no others."""
    applied = applied_migrations()
    ours = {*_models(applied), MigrationRecorder.Migration._meta.db_table}
    cascade = " CASCADE" if connection.vendor == "postgresql" else ""
    with connection.cursor() as cursor:
        for name in ours & set(connection.introspection.table_names()):
            cursor.execute(f"DROP TABLE {connection.ops.quote_name(name)}{cascade}")


def _migrate(targets: Migrations) -> None:
    def settle(action: str, *_: Any) -> None:
        # PostgreSQL alters no table that has checks pending.
        if action == "apply_success" and connection.vendor == "postgresql":
            connection.check_constraints()

    executor = MigrationExecutor(connection, settle)
    wanted = {node for target in targets for node in executor.loader.graph.forwards_plan(target)}
    whole = executor.migration_plan(executor.loader.graph.leaf_nodes())
    executor.migrate(None, [step for step in whole if (step[0].app_label, step[0].name) in wanted])


def _insert(model: type[Model], table: Table, rows: Iterator[list[Any]]) -> None:
    by_column, quote = (
        {field.column: field for field in model._meta.concrete_fields},
        connection.ops.quote_name,
    )
    fields = [by_column[column] for column in table.columns]
    names, places = ", ".join(map(quote, table.columns)), ", ".join(["%s"] * len(fields))
    statement = f"INSERT INTO {quote(model._meta.db_table)} ({names}) VALUES ({places})"
    with connection.cursor() as cursor:
        while batch := list(islice(rows, ROWS_AT_ONCE)):
            cursor.executemany(statement, [list(map(_for_sql, fields, row)) for row in batch])


def _for_sql(field: Field, value: Any) -> Any:
    if value is None or isinstance(field, EncryptedTextField):
        return value
    return field.get_db_prep_save(field.to_python(value), connection)

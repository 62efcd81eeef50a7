"""Queries whose SQL is written once. Django takes several times as long to write one as SQL takes to run it.

Only the text is kept, never a row. Use it for what nearly every request asks, or asks under a lock.
"""

from collections.abc import Callable
from copy import copy
from functools import cache, wraps
from typing import Any, TypeVar

from django.core.exceptions import EmptyResultSet
from django.core.signals import setting_changed
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, QuerySet

Row = TypeVar("Row")


class _Parameter(Expression):
    """Stands for an argument while the SQL is written."""

    def __init__(self, position: int, output_field: Field) -> None:
        super().__init__(output_field)
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        return "%s", (self,)


def prepared(*fields: Field) -> Callable[[Callable[..., QuerySet[Any, Row]]], Callable[..., list[Row]]]:
    """Turns a function that returns a queryset into one that returns its rows. `fields` type the arguments.

    The function runs once, on placeholders that it can only filter by. So whatever can change, such as
    the time, has to be an argument.
    """

    def decorate(build: Callable[..., QuerySet[Any, Row]]) -> Callable[..., list[Row]]:
        @cache
        def written(vendor: str) -> tuple[Any, Any, str, Any]:
            rows = build(*(_Parameter(position, field) for position, field in enumerate(fields)))
            compiler = rows.query.get_compiler(DEFAULT_DB_ALIAS)
            sql, params = compiler.as_sql()
            converters = compiler.get_converters([column for column, *_ in compiler.select])
            compiler.get_converters = lambda _: converters
            return rows, compiler, sql, params

        setting_changed.connect(lambda **_: written.cache_clear(), weak=False)

        @wraps(build)
        def run(*arguments: Any) -> list[Row]:
            connection = connections[DEFAULT_DB_ALIAS]
            try:
                rows, compiler, sql, params = written(connection.vendor)
            except EmptyResultSet:
                return []
            values = [
                field.get_db_prep_value(given, connection)
                for field, given in zip(fields, arguments, strict=True)
            ]
            bound = tuple(values[one.position] if isinstance(one, _Parameter) else one for one in params)
            # Copies, since threads share the originals and each has a connection of its own.
            compiler, rows = copy(compiler), rows.all()
            compiler.connection, compiler.as_sql = connection, lambda: (sql, bound)
            rows.query.get_compiler = lambda *_, **__: compiler
            return list(rows)

        return run

    return decorate

"""Text as people type it into the shell, read as values. Nothing is evaluated.

`parse_document('{a: ObjectId("...")}', "filter")` gives a dict, or a Refusal with the line, the
column and the cause. `printing.shell_text` is its inverse.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lark import Token, Tree

from controlplane.refusals import Refusal
from insights.console import literals
from insights.console.cleanup import without_surroundings
from insights.console.grammar import MistakeError, tree_of

MAX_CHARACTERS = 200_000
_HOW_TO_CALL = "a command is written as db.COLLECTION.find(...), and stays in this database"


@dataclass(frozen=True)
class Call:
    name: str
    arguments: list[Any]


@dataclass(frozen=True)
class Command:
    """A shell command such as `db.orders.find({}).limit(5)`: a collection, and the calls on it."""

    collection: str
    calls: list[Call]
    # Named by a `use` before it.
    database: str = ""


def parse(text: str, field: str | None = None) -> Any:
    """Parse exactly one value. Fields without their braces count as a document."""
    values = parse_all(text, field)
    if isinstance(values, Command) or len(values) != 1:
        raise Refusal("syntax", "This should be one value, such as {a: 1}.", field=field)
    return values[0]


def parse_document(text: str, field: str | None = None) -> dict[str, Any]:
    """Parse one document. Empty text is the empty document."""
    match parse_all(text, field):
        case []:
            return {}
        case [dict(document)]:
            return document
    raise Refusal("not_a_document", "This should be one document in braces, such as {a: 1}.", field=field)


def parse_all(text: str, field: str | None = None) -> list[Any] | Command:
    """Parse comma-separated values, or a whole shell command."""
    text = re.sub(r"\r\n?", "\n", text)
    if len(text) > MAX_CHARACTERS:
        message = f"This is {len(text):,} characters long, and the limit is {MAX_CHARACTERS:,}."
        raise Refusal("too_long", message, field=field)
    try:
        if broken := re.search("[\ud800-\udfff]", text):
            raise MistakeError(broken.start(), "this is half of a surrogate pair, which is not a character")
        bare, database = without_surroundings(text)
        nodes: list[Any] = tree_of(bare).children
        if len(nodes) == 1 and _is_command(nodes[0]):
            return _command(nodes[0].children, database)
        return [_value(node) for node in nodes]
    except MistakeError as mistake:
        before = text[: mistake.position]
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        raise Refusal("syntax", f"Line {line}, column {column}: {mistake}.", field=field) from None


@contextmanager
def _at(token: Token) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise MistakeError(token.start_pos, str(error)) from None


def _value(node: Any) -> Any:
    if isinstance(node, Token):
        with _at(node):
            if node.type == "STRING":
                return literals.string(node.value)
            return literals.regex(*node.value[1:].rsplit("/", 1))
    if node.data == "chain":
        return _chain(node.children)
    if node.data == "fields":
        document, first = _document(node.children), node.children[0].children[0]
    elif node.data == "object":
        document, first = _document(node.children[1:]), node.children[0]
    else:
        return [_value(inner) for inner in node.children[1:]]
    with _at(first):
        return literals.unwrapped(document)


def _document(pairs: list[Any]) -> dict[str, Any]:
    document = {}
    for pair in pairs:
        key, node = pair.children
        name = _value(key) if key.type == "STRING" else key.value
        if "\0" in name:
            raise MistakeError(key.start_pos, "a field's name cannot hold a NUL character")
        # The shell would keep only the last, and silently drop half of {a: {$gt: 1}, a: {$lt: 5}}.
        if name in document:
            raise MistakeError(key.start_pos, f"{name[:40]} is given twice. Put what it needs in one place")
        document[name] = _value(node)
    return document


def _chain(parts: list[Any]) -> Any:
    is_new = parts[0].type == "NEW"
    name, *rest = parts[is_new:]
    with _at(name):
        match rest:
            case [] if is_new:
                return literals.constructed(name.value, [])
            case []:
                return literals.word(name.value)
            case [Tree(data="arguments", children=[_, Tree(data="object") as inner])] if name == "Object":
                return _document(inner.children[1:])
            case [Tree(data="arguments", children=[_, *nodes])]:
                return literals.constructed(name.value, [_argument(name, node) for node in nodes])
        raise ValueError(f"what follows {name[:40]} would have to be evaluated, and nothing is")


def _argument(name: Token, node: Any) -> Any:
    value = _value(node)
    # By way of a double, NumberDecimal(9.90) would lose digits.
    if "decimal" in name.lower() and isinstance(value, float) and len(node.children) == 1:
        return str(node.children[0])
    return value


def _is_command(node: Any) -> bool:
    return isinstance(node, Tree) and node.data == "chain" and str(node.children[0]).split(".")[0] == "db"


def _command(parts: list[Any], database: str) -> Command:
    names: list[str] = parts[0].split(".")[1:]
    collection: list[str] = []
    calls: list[Call] = []
    for part in parts[1:]:
        if isinstance(part, Token):
            names += part[1:].strip().split(".")
        elif part.data == "index":
            names.append(_value(part.children[0]))
        elif not names or (calls and len(names) > 1):
            raise MistakeError(part.children[0].start_pos, _HOW_TO_CALL)
        else:
            call = Call(names.pop(), [_value(node) for node in part.children[1:]])
            collection += names
            names = []
            match call:
                case Call("getCollection", [str(name)]) if not collection:
                    collection.append(name)
                case _:
                    calls.append(call)
    if names or not calls or not collection:
        raise MistakeError(parts[0].start_pos, _HOW_TO_CALL)
    return Command(".".join(collection), calls, database)

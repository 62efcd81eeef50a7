"""The shell's notation as a tree, or the place and cause of the first mistake."""

from functools import cache

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lexer import PatternRE, TerminalDef

from insights.console.cleanup import QUOTES, without_marks

MAX_DEPTH = 100

_STRINGS = (
    r'"(?:[^"\\\n]|\\\r?[\s\S])*+"',
    r"'(?:[^'\\\n]|\\\r?[\s\S])*+'",
    r"`(?:[^`\\]|\\[\s\S])*+`",
    # Autocorrection often curls only one of the two quotes.
    r'["“”][^"“”\\\n]*+["“”](?=\s*+[,:}\])])',
    "['\u2018\u2019][^'\u2018\u2019\\\\\\n]*+['\u2018\u2019](?=\\s*+[,:}\\])])",
    # Inside curly quotes, a further pair is a quotation, and a single one before a letter an apostrophe.
    r"[“”„](?:[^“”\\\n]|\\.|“[^“”\n]*+”(?=[^“”\n]*+[“”]))*+[“”]",
    "[\u2018\u2019\u201a](?:[^\u2018\u2019\\\\\\n]|\\\\.|\u2019(?=\\w))*+[\u2018\u2019]",
    r"«[^»\n]*+»",
)
_TERMINALS = {
    "STRING": "|".join(_STRINGS),
    "REGEX": r"/(?![*/])(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++/[A-Za-z]*",
    "NEW.2": r"new\s++(?=[A-Za-z])",
    # Numbers, names and dotted paths alike: telling them apart later gives better messages.
    "WORD": "[-+\u2212\u2013]?(?:[\\w$]|\\.(?=\\d))(?:[\\w$+-]|\\.(?=[\\w$])|(?<=\\d)\\.)*+",
    "MEMBER": r"\.\s*+[^\W\d][\w$.-]*+",
    "BLANK": "[\\s\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]+|//[^\\n]*|/\\*[\\s\\S]*?\\*/",
}
_RULES = r"""
    start: (_values | fields)? ";"*
    fields: _pairs
    _values: _value ("," _value)* ","?
    _pairs: pair ("," pair)* ","?
    pair: (WORD | STRING) ":" _value
    _value: object | array | STRING | REGEX | chain
    object: LBRACE _pairs? "}"
    array: LSQB _values? "]"
    chain: NEW? WORD (MEMBER | arguments | index)*
    arguments: LPAR _values? ")"
    index: "[" STRING "]"
    LBRACE: "{"
    LSQB: "["
    LPAR: "("
"""
_CLOSERS = {"{": "}", "[": "]", "(": ")"}


class MistakeError(Exception):
    def __init__(self, position: int | None, cause: str) -> None:
        super().__init__(cause)
        self.position = position or 0


def tree_of(text: str) -> Tree[Token]:
    try:
        return _tree(text)
    except MistakeError:
        # Only now, because lines inside a string can begin with dots or bars of their own.
        if (unmarked := without_marks(text)) == text:
            raise
    tree = _tree(unmarked)
    for token in tree.scan_values(lambda t: isinstance(t, Token) and t.type == "STRING" and "\n" in t):
        cause = "this string runs over lines that begin with the shell's marks. Write its line breaks as \\n"
        raise MistakeError(token.start_pos, cause)
    return tree


def _tree(text: str) -> Tree[Token]:
    parser = _parser().parse_interactive(text)
    opened: list[Token] = []
    previous = None
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):
            parser.feed_token(token)
            previous = token
            if token in _CLOSERS:
                opened.append(token)
                if len(opened) > MAX_DEPTH:
                    raise MistakeError(token.start_pos, f"this is nested more than {MAX_DEPTH} levels deep")
            elif token in _CLOSERS.values():
                opened.pop()
        return parser.feed_eof(previous)
    except UnexpectedCharacters as error:
        raise MistakeError(error.pos_in_stream, _stray(text, error.pos_in_stream or 0)) from None
    except UnexpectedToken as error:
        raise _misplaced(error.token, set(error.expected), previous, opened, len(text.rstrip())) from None


@cache
def _parser() -> Lark:
    # Lark reads escapes in a grammar's patterns in a way of its own, so they are set afterwards.
    patterns = {name.partition(".")[0]: pattern for name, pattern in _TERMINALS.items()}
    declared = "".join(f"{name}: /{name}+/\n" for name in _TERMINALS)

    def fill_in(terminal: TerminalDef) -> None:
        if terminal.name in patterns:
            terminal.pattern = PatternRE(patterns[terminal.name])

    grammar = f"{_RULES}\n{declared}%ignore BLANK"
    return Lark(grammar, parser="lalr", lexer="basic", edit_terminals=fill_in)


def _stray(text: str, position: int) -> str:
    before, rest = text[:position], text[position:]
    if rest.startswith(("...", "…", "| ")) and before.endswith("\n"):
        return (
            "this stands for something that was left out, or is the shell's mark on only some lines. "
            "Paste one whole command, without its output"
        )
    if rest[0] in QUOTES:
        return f"the string that begins with {rest[0]} is not closed on its line"
    if rest.startswith("/*"):
        return "this comment is not closed with */"
    if rest[0] == "/":
        return "this regular expression is not closed with /"
    if rest[0] in "+-*%":
        return f"{rest[0]} is arithmetic, and nothing is evaluated. Write the result"
    if rest[0] in "=<>!&|":
        return f"{rest[0]} has no meaning here. Compare as in {{age: 30}} or {{age: {{$gt: 30}}}}"
    if rest.startswith(("...", "…")):
        return "these dots stand for something that was left out. Write it, or remove them"
    return f"{rest[0] if rest[0].isprintable() else f'U+{ord(rest[0]):04X}'} has no meaning outside quotes"


def _misplaced(
    token: Token, expected: set[str], previous: Token | None, opened: list[Token], end: int
) -> MistakeError:
    if token.type == "$END":
        if opened:
            return MistakeError(opened[-1].start_pos, f"this {opened[-1]} is never closed")
        return MistakeError(end, "the text ends where a value should follow")
    if token in _CLOSERS.values() and (not opened or _CLOSERS[opened[-1]] != token):
        cause = (
            f"{_CLOSERS[opened[-1]]} should come before this {token}"
            if opened
            else f"this {token} closes nothing"
        )
    elif previous == "use" and not opened:
        cause = "a command such as db.orders.find({}) should follow this use, on a line of its own"
    elif expected == {"COLON"}:
        cause = "a colon should follow the field's name. A name with spaces or signs needs quotes"
    elif token == "{" and previous == ")":
        cause = "functions are not evaluated. MongoDB takes their code as a string"
    elif token == ":":
        cause = (
            "this colon follows no field's name. A field belongs in braces, and text with a colon in quotes"
        )
    elif "COMMA" in expected:
        cause = f"a comma is missing before {token[:30]}"
        if previous and previous.type == "STRING" and token.start_pos == previous.end_pos:
            cause = "a string ends just before this. Do its quotes match? One inside it needs a backslash"
    elif previous == ";":
        cause = "only one query can be run at a time"
    else:
        cause = (
            f"{'a value' if 'REGEX' in expected else 'the name of a field'} should come before {token[:30]}"
        )
    return MistakeError(token.start_pos, cause)

"""What comes along when a query is copied from a terminal, a chat or a command line.

It becomes spaces, so that a mistake's position stays that of the text as typed.
"""

import re

QUOTES = "\"'`“”„«\u2018\u2019\u201a"
_PROMPT = r"[\w\[\]:. \u00a0-]{0,120}+>"
# A shell begins each further line of a command with dots, or, from Node 24 on, with a bar.
_MARK = r"(?:(?:\.{3,}+|…|\|)(?:[^\S\n]|$))++"
_SKIPPED = r"(?:\s|\ufeff|//[^\n]*+|/\*(?>[\s\S]*?\*/))*+"
_FENCE = re.compile(r"\A\s*(```[a-z]*+)[\s\S]*(```)\s*\Z")
_USE = re.compile(
    rf"""\A{_SKIPPED}(?P<all>
        (?:{_PROMPT})?[^\S\n]*+use(?:[^\S\n]++|[^\S\n]*+\([{QUOTES}])(?P<name>[\w-]++)(?:[{QUOTES}]\))?[^\S\n]*+;?
        (?:\s*+<?\s*+'?(?:switched\sto|already\son)\sdb\s[\w-]++'?)?
    )(?={_SKIPPED}(?:{_PROMPT}|{_MARK})?\s*+db\b)""",
    re.VERBOSE,
)
_AROUND = (
    re.compile(rf"\A{_SKIPPED}({_PROMPT}|{_MARK})\s*+(?:db|use)\b"),
    re.compile(rf"\n({_PROMPT})\s*+\Z"),
    re.compile(rf"\A\s*([{QUOTES}])\s*(?:[{{\[]|db\.)[\s\S]*[}}\]);]([{QUOTES}])\s*\Z"),
)
_MARKED_LINE = re.compile(rf"([^\S\n]*+)({_MARK})")


def without_surroundings(text: str) -> tuple[str, str]:
    """Strip what surrounds a pasted query, and return it with the database that a leading `use` names."""
    text, database = _without_groups(_FENCE, text), ""
    if use := _USE.match(text):
        text, database = _blanked(text, *use.span("all")), use["name"]
    for pattern in _AROUND:
        text = _without_groups(pattern, text)
    return text, database


def without_marks(text: str) -> str:
    """Strip a shell's continuation marks if every further line has one. Other dots mean an omission."""
    lines = text.split("\n")
    filled = [number for number, line in enumerate(lines) if line.strip()]
    margin = len(lines[filled[0]]) - len(lines[filled[0]].lstrip()) if filled else 0
    for number in filled[1:]:
        mark = _MARKED_LINE.match(lines[number])
        if not mark or len(mark[1]) > margin:
            return text
        lines[number] = _blanked(lines[number], *mark.span(2))
    return "\n".join(lines)


def _without_groups(pattern: re.Pattern[str], text: str) -> str:
    if match := pattern.search(text):
        for start, end in match.regs[1:]:
            text = _blanked(text, start, end)
    return text


def _blanked(text: str, start: int, end: int) -> str:
    return text[:start] + re.sub("[^\n]", " ", text[start:end]) + text[end:]

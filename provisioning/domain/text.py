"""Parts of sentences that customers read."""

from collections.abc import Sequence


def listed(items: Sequence[str], joint: str = "and") -> str:
    return f"{', '.join(items[:-1])} {joint} {items[-1]}" if len(items) > 1 else "".join(items)


def some(items: Sequence[str], most: int) -> str:
    rest = len(items) - most
    return listed([*items[:most], f"{rest:,} more"] if rest > 0 else items)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") else ".")


def megabytes(size: int) -> str:
    if size < 2**20:
        return f"{size / 2**10:,.0f} KB"
    return f"{size / 2**20:,.1f} MB" if size < 2**30 else f"{size / 2**30:,.2f} GB"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def by_database(sentences: dict[str, str]) -> str:
    """Joins what is said of each MongoDB database, with their names if there are several."""
    named = [f"{name}: {said}" if len(sentences) > 1 else said for name, said in sentences.items()]
    return " ".join(named[:10] + ([f"Likewise {len(named) - 10:,} more."] if named[10:] else []))

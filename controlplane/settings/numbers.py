import os
import re

from controlplane.refusals import Refusal
from controlplane.text import bare

MOST_PROCESSES = 16


def number(name: str, default: float, *, minimum: float, whole: bool = False) -> float:
    """Reads a number strictly. django-environ would read `10m` as 10 and `1,200` as 1.2."""
    if not (text := bare(os.environ.get(name, ""))):
        return default
    # Nine digits of seconds still fit in a date.
    form = r"[0-9]{1,15}" if whole else r"[0-9]{1,9}(\.[0-9]+)?"
    if not re.fullmatch(form, text) or float(text) < minimum:
        raise Refusal(
            "invalid_setting",
            f"{name} must be a {'whole ' if whole else ''}number of at least {minimum}, "
            f"written like {default} with no unit or comma, but is {text[:40]!r}.",
        )
    return float(text)


def processes(name: str) -> int:
    if (count := int(number(name, 1, minimum=1, whole=True))) > MOST_PROCESSES:
        raise Refusal("invalid_setting", f"{name} can be at most {MOST_PROCESSES}, but is {count}.")
    return count

from controlplane.refusals import Refusal
from controlplane.text import one_line

LONGEST = 80


def clean_name(text: str) -> str:
    name = one_line(text)
    if not 0 < len(name) <= LONGEST:
        raise Refusal("invalid_name", f"A name has 1 to {LONGEST} characters.", field="name")
    return name

"""How a benchmark prints a figure."""

from statistics import median


def spread(values, digits=2):
    """The median, and the range."""
    values = list(values)
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def verdict(what, measured, limit, unit=""):
    outcome = "met" if measured <= limit else "MISSED"
    print(f"{what}: {measured:.3g}{unit}; target at most {limit:g}{unit}: {outcome}")

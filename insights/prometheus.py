"""What the metrics route serves. Apps above this one add to it from their `AppConfig.ready`."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

Collect = Callable[[], Iterable[Metric]]

_sources: list[Collect] = []


def register(collect: Collect) -> None:
    """Add a source of metrics. `collect` is called at every scrape and yields `changeover_...` families."""
    if collect not in _sources:
        _sources.append(collect)


def exposition() -> bytes:
    return generate_latest(_Everything())


class _Everything(Collector):
    def collect(self) -> Iterator[Metric]:
        for collect in _sources:
            yield from collect()

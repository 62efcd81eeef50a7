"""Detects from a member's log lines which applications open a connection for each job."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from controlplane.text import one_line
from insights.logs.lines import CLIENT_NAMED, CONNECTION_ENDED, LOGINS, head_of, parsed, within
from insights.own_clients import is_changeovers
from provisioning.domain.text import counted, listed

# A login is short-lived if its connection ends within this, and then counts for as long.
WINDOW_SECONDS = 180
LEAST_LOGINS = 60
# Short-lived logins for each that were open at once. A pool has one, and one more for each failover.
LEAST_TURNOVER = 4
MOST_REMEMBERED = 20_000
NAMED_ADDRESSES, KEPT_ADDRESSES = 3, 20
MAX_NAME_LENGTH = 90


class Client(NamedTuple):
    """An application, known without its address: its jobs can run on any number of machines."""

    namespace: str
    application: str
    driver: str


@dataclass(slots=True)
class _Connection:
    since: float
    application: str = ""
    driver: str = ""
    version: str = ""
    # Empty until a customer's user has logged in, which a driver's monitoring connections never do.
    namespace: str = ""
    address: str = ""
    until: float = 0


@dataclass(frozen=True)
class Finding:
    client: Client
    driver_version: str
    # The busiest first.
    addresses: list[str]
    address_count: int
    logins_per_minute: int

    @property
    def subject(self) -> str:
        return f"{self.client.application or 'no name'} ({self.client.driver or 'unknown driver'})"

    @property
    def driver(self) -> str:
        return f"{self.client.driver} {self.driver_version}".strip()

    @property
    def sentence(self) -> str:
        name = self.client.application
        who = f'The application "{name}"' if name else "An application without a name"
        places = self.addresses[:NAMED_ADDRESSES]
        if others := self.address_count - len(places):
            places.append(counted(others, "other address", "other addresses"))
        return (
            f"{who} at {listed(places)}, using {self.driver or 'an unknown driver'}, logs in and disconnects "
            f"{self.logins_per_minute:,} times a minute. Reuse one MongoClient for all its jobs."
        )


class Tally:
    def __init__(self) -> None:
        self._open: dict[str, _Connection] = {}
        self._ended: deque[_Connection] = deque(maxlen=MOST_REMEMBERED)

    def read(self, line: bytes) -> None:
        head = head_of(line)
        if not (head and (head.id in (CLIENT_NAMED, CONNECTION_ENDED) or head.id in LOGINS) and head.at):
            return
        fields, at = parsed(line), head.at.timestamp()
        name, attributes = str(fields.get("ctx")), fields.get("attr")
        if head.id == CLIENT_NAMED:
            # After a restart the same names come again, so this replaces whatever had it.
            self._open[name] = _named(at, within(attributes, "doc"))
        elif head.id in LOGINS:
            user, namespace, address = (_text(within(attributes, key)) for key in LOGINS[head.id])
            connection = self._open.setdefault(name, _Connection(at))
            if not is_changeovers(user, connection.application):
                connection.namespace, connection.address = namespace, address.rpartition(":")[0] or address
        elif (ended := self._open.pop(name, None)) and ended.namespace and at - ended.since <= WINDOW_SECONDS:
            ended.until = at
            self._ended.append(ended)

    def findings(self, now: float) -> list[Finding]:
        """Return the applications that churn connections, worst first."""
        self._forget_before(now - WINDOW_SECONDS)
        by_client = defaultdict(list)
        for ended in self._ended:
            by_client[Client(ended.namespace, ended.application, ended.driver)].append(ended)
        found = [_finding(client, ended, now) for client, ended in by_client.items() if _is_churn(ended)]
        return sorted(found, key=lambda finding: -finding.logins_per_minute)

    def _forget_before(self, moment: float) -> None:
        self._open = {name: found for name, found in self._open.items() if found.since >= moment}
        while self._ended and self._ended[0].until < moment:
            self._ended.popleft()


def _named(at: float, client: Any) -> _Connection:
    # Libraries on top of a driver add their own names and versions, after bars.
    driver, version = (_text(within(client, "driver", key)).partition("|")[0] for key in ("name", "version"))
    return _Connection(at, _text(within(client, "application", "name")), driver, version[:30])


def _text(value: Any) -> str:
    return one_line(value[:MAX_NAME_LENGTH]) if isinstance(value, str) else ""


def _is_churn(ended: Sequence[_Connection]) -> bool:
    if len(ended) < LEAST_LOGINS:
        return False
    changes = sorted([*((one.since, 1) for one in ended), *((one.until, -1) for one in ended)])
    return len(ended) >= LEAST_TURNOVER * max(accumulate(change for _, change in changes))


def _finding(client: Client, ended: Sequence[_Connection], now: float) -> Finding:
    addresses = Counter(one.address for one in ended)
    busiest = [address for address, _ in addresses.most_common(KEPT_ADDRESSES)]
    minutes = max((now - ended[0].until) / 60, 1)
    return Finding(client, ended[-1].version, busiest, len(addresses), round(len(ended) / minutes))

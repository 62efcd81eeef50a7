"""What a plan costs. Prices are dollars a month."""

from dataclasses import dataclass
from decimal import Decimal

from provisioning.domain.sizes import GIGABYTE


@dataclass(frozen=True)
class Terms:
    price: Decimal
    storage_gb: float
    price_per_extra_gb: Decimal

    def extra_gb(self, stored_bytes: int) -> Decimal:
        return max(Decimal(0), Decimal(stored_bytes) / GIGABYTE - Decimal(str(self.storage_gb)))

    def of_added_shard(self, included: int) -> "Terms":
        """Returns an added shard's terms: the price of one of the plan's own shards, and no storage."""
        return Terms(round(self.price / included, 2), 0, Decimal(0))

    def while_paused(self, stored_bytes: int) -> Decimal:
        """Returns a paused month's price: every GB at that of an extra one, but no more than if it ran."""
        return min(Decimal(stored_bytes) / GIGABYTE * self.price_per_extra_gb, self.monthly(stored_bytes))

    def monthly(self, stored_bytes: int) -> Decimal:
        return self.price + self.extra_gb(stored_bytes) * self.price_per_extra_gb


def dollars(amount: Decimal) -> str:
    return f"${amount:,.2f}".removesuffix(".00")


@dataclass(frozen=True)
class Quote:
    # In dollars. Negative if the bill falls.
    monthly_change: Decimal
    detail: str

import argparse
import sys
from collections import Counter

from tests.faults import campaign

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=campaign.__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--rolls", type=int, default=100)
parser.add_argument("--first", type=int, default=0, help="the number of the first roll, to play one again")
given = parser.parse_args()

rolls = []
for roll in campaign.campaign(given.seed, given.rolls, given.first):
    print(roll, flush=True)
    rolls.append(roll)
violations = sum(len(roll.violations) for roll in rolls)
print("Endings:", dict(Counter(roll.operation["state"] for roll in rolls)))
print("Faults:", dict(Counter(fault for roll in rolls for fault in roll.faults)))
print(
    f"{sum(roll.writes for roll in rolls)} acknowledged writes, {sum(roll.errors for roll in rolls)} errors"
)
print(f"{violations} violations in {len(rolls)} rolls")
sys.exit(bool(violations))

from alerts.rules.catalogue import DATABASE_RULES, RULES
from controlplane.times.durations import read_duration


def test_the_manual_gives_every_rule_with_its_real_defaults(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "alerts.md").read_text()
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in manual.splitlines()]
    documented = {
        row[0]: [*row[2:4], *(read_duration(cell, "seconds") for cell in row[4:])]
        for row in rows
        if row and row[0] in RULES
    }

    def cells(rule):
        levels = {
            name: f"{limit:g}" if rule.measures else "always"
            for name, limit in rule.defaults.thresholds.items()
        }
        times = [rule.defaults.hold_seconds, rule.defaults.clear_seconds]
        return [levels.get("warning", ""), levels.get("critical", ""), *times]

    assert documented == {kind: cells(rule) for kind, rule in DATABASE_RULES.items()}


def test_quantities_read_as_people_write_them():
    hours, share = RULES["oplog_window"].quantity, RULES["cpu"].quantity
    assert [hours(1), hours(0.25), hours(1000), share(100)] == ["1 hour", "0.25 hours", "1,000 hours", "100%"]

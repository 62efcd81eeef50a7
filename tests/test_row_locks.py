import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGES = ("controlplane", "provisioning", "insights", "alerts", "fleet", "changeover_cli")


def test_no_row_lock_also_locks_the_key():
    """PostgreSQL checks foreign keys at the commit, where a plain FOR UPDATE of the parent deadlocks."""
    locks = {
        f"{path.relative_to(ROOT)}:{node.lineno}": ast.unparse(node)
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "select_for_update"
    }
    assert locks
    assert [place for place, call in locks.items() if "no_key=True" not in call] == []

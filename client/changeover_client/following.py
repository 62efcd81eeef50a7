"""Shows an operation's progress, and turns its ending into text and an exit code."""

from collections.abc import Iterator
from datetime import datetime

from changeover_client import waiting
from changeover_client.exits import Exit
from changeover_client.output import Output, table
from changeover_client.responses import Check, Operation, Quote, Step
from changeover_client.session import Session


class Timeline:
    """Prints each step once: on a terminal when it ends, below the live line, and in a log when it begins."""

    def __init__(self, out: Output) -> None:
        self._out, self._is_rolling_back = out, False
        self._states: dict[tuple[str, str], str] = {}

    def show(self, operation: Operation) -> None:
        for step in operation["steps"]:
            name = step["started_at"], step["title"]
            earlier, self._states[name] = self._states.get(name), step["state"]
            if self._out.is_live:
                if step["state"] not in (earlier, "running"):
                    self._out.progress(step_line(step))
            elif step["state"] == "failed" != earlier:
                self._out.progress(step_line(step))
            elif not earlier:
                self._out.progress(f"  {step['title']}")
        if operation["is_rolling_back"] and not self._is_rolling_back:
            self._out.progress("Rolling back.")
        self._is_rolling_back = operation["is_rolling_back"]
        if not waiting.is_finished(operation):
            self._out.status(self._status(operation))

    def _status(self, operation: Operation) -> str:
        running = [step for step in operation["steps"] if step["state"] == "running"]
        detail = operation["reason"] or next((step["detail"] for step in running), "")
        if self._out.is_live:
            detail = ": ".join(
                filter(None, [running[-1]["title"] if running else operation["state"], detail])
            )
        # First, since a narrow terminal cuts the line's end. An older server gives no estimate.
        estimate = operation.get("estimate")
        if not (estimate and (self._out.is_live or estimate["seconds_left"])):
            return detail
        return f"{estimate['fraction']:.0%} done. {estimate['text']}. {detail}".rstrip()


def step_line(step: Step) -> str:
    took = ""
    if step["finished_at"]:
        span = datetime.fromisoformat(step["finished_at"]) - datetime.fromisoformat(step["started_at"])
        took = f" ({span.total_seconds():.1f} s)"
    detail = f": {step['detail']}" if step["detail"] and step["state"] != "done" else ""
    return f"  {step['state']:7} {step['title']}{took}{detail}"


def check_lines(checks: list[Check]) -> list[str]:
    rows = [(check["result"], f"{check['title']}: {check['detail']}".removesuffix(": ")) for check in checks]
    return [f"  {line}" for line in table("", rows)]


def summary(operation: Operation) -> Iterator[str]:
    state = operation["state"].replace("_", " ")
    yield f"{operation['title']}: {state}. {operation['reason']}".rstrip()
    if operation["state"] != "succeeded":
        yield from check_lines([check for check in operation["checks"] if check["result"] == "failed"])
    if (impact := operation["impact"]) and (gap := impact["longest_write_gap_seconds"]) is not None:
        yield f"Test writes: {impact['writes']}, errors: {impact['errors']}, longest gap: {gap:.2f} s."
    if isinstance(result := operation["result"], dict) and "backup" in result:
        yield f"Backup: {result['backup']}"


def next_steps(operation: Operation) -> list[str]:
    name = operation["id"]
    if waiting.is_finished(operation):
        return []
    if operation["state"] == "paused":
        advice = f"It is paused. To go on: changeoverctl operations resume {name}"
    elif operation["awaiting"] == "cut_over":
        advice = f"It waits for you. When you are ready: changeoverctl cut-over {name}"
    elif action := operation["awaiting"]:
        advice = f"It waits for you. To approve: changeoverctl operations approve {name} {action}"
    else:
        return [_how_to_follow(operation)]
    return [advice, f"To give it up: changeoverctl operations cancel {name}"]


def _how_to_follow(operation: Operation) -> str:
    return f"It goes on. To follow it: changeoverctl operations follow {operation['id']}"


def follow(session: Session, operation: Operation, wanted: tuple[str, ...] = ("succeeded",)) -> Exit:
    """Waits as the options say, and prints the outcome. `wanted` are the states that count as success."""
    args, out = session.args, session.out
    if args.wait:
        out.progress(f"{operation['title']} (operation {operation['id']})")
        session.parting_advice = _how_to_follow(operation)
        until = waiting.is_finished if args.keep_waiting and "paused" not in wanted else waiting.is_at_rest
        operation = waiting.wait(
            session.client, operation, timeout=args.timeout, on_progress=Timeline(out).show, until=until
        )
    out.result(operation, summary(operation))
    for line in next_steps(operation):
        out.tell(line)
    if operation["state"] in wanted:
        return Exit.OK
    if waiting.is_finished(operation):
        return Exit.FAILED
    if not args.wait:
        return Exit.OK
    return Exit.NEEDS_PERSON if waiting.needs_person(operation) else Exit.TIMED_OUT


def show_quote(session: Session, quote: Quote) -> Exit:
    session.out.result(quote, [f"Dry run: {quote['title']}.", quote["cost"]["detail"]])
    return Exit.OK

"""Asks a source from a process that can be killed: a stranger's server can keep a login busy for minutes."""

import json
import subprocess
import sys
from typing import Any, TypeVar

import msgspec
from django.conf import settings
from django.views.decorators.debug import sensitive_variables

from controlplane.refusals import Refusal

T = TypeVar("T")
ANSWER_SECONDS = 45


@sensitive_variables()
def ask(module: str, answer_type: type[T], uri: str, by_operator: bool, **more: Any) -> T:
    """Runs a module of `imports.jobs`, and returns its answer or raises its refusal."""
    guard = {"allowed_networks": settings.COPY_ALLOWED_NETWORKS, "by_operator": by_operator}
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", f"provisioning.imports.jobs.{module}"],
            input=json.dumps({"pasted": uri} | guard | more).encode(),
            capture_output=True,
            timeout=ANSWER_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        cause = f"The source did not answer as a MongoDB server does within {ANSWER_SECONDS} s."
        raise Refusal("no_answer", cause, field="uri") from None
    if "code" in (reply := json.loads(done.stdout)):
        raise Refusal(reply["code"], reply["cause"], field="uri")
    return msgspec.convert(reply["result"], answer_type)

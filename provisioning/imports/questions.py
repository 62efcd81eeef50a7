"""Asks a source from a process that can be killed: a stranger's server can keep a login busy for minutes."""

import json
import subprocess
import sys
from typing import Any

from django.views.decorators.debug import sensitive_variables

from controlplane.refusals import Refusal
from provisioning.domain.encoding import to_json

TRY_SECONDS = 45


@sensitive_variables()
def ask_source(module: str, question: object) -> dict[str, Any]:
    """Runs a module of `imports.jobs`, and returns its answer or raises its refusal."""
    try:
        command = [sys.executable, "-P", "-m", f"provisioning.imports.jobs.{module}"]
        done = subprocess.run(
            command,
            input=to_json(question).encode(),
            capture_output=True,
            timeout=TRY_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        cause = f"The source did not answer as a MongoDB server does within {TRY_SECONDS} s."
        raise Refusal("no_answer", cause, field="uri") from None
    if "code" in (answer := json.loads(done.stdout)):
        raise Refusal(answer["code"], answer["cause"], field=answer.get("field") or "uri")
    return answer

import sys
from argparse import ArgumentParser
from collections import Counter
from typing import Any

from django.core.management import BaseCommand

from changeover_cli import web_options
from changeover_cli.doctor import examine
from provisioning.doctor.findings import Caution, Fault, Finding, NotChecked
from provisioning.domain.text import counted

LABELS = {Fault: "FAULT", Caution: "warning", NotChecked: "skipped"}


class Command(BaseCommand):
    help = "Checks this host, and says how to fix what it finds. It exits with 1 if there is a fault."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        web_options.add_to(parser)
        parser.add_argument("--strict", action="store_true", help="also exit with 1 on a warning")

    def handle(self, *, bind: str, port: int, strict: bool, **options: Any) -> None:
        kinds: Counter[type[Finding]] = Counter()
        for name, findings in examine(bind, port):
            if not findings:
                self._line("ok", name, "")
            for finding in findings:
                kinds[type(finding)] += 1
                self._line(LABELS[type(finding)], name, finding.problem)
                if finding.fix:
                    self._line("", "", f"Fix: {finding.fix}")
        self.stdout.write(f"\n{counted(kinds[Fault], 'fault')}, {counted(kinds[Caution], 'warning')}.")
        if kinds[Fault] or (strict and kinds[Caution]):
            sys.exit(1)

    def _line(self, label: str, name: str, text: str) -> None:
        self.stdout.write(f"{label:8} {name:13} {text}".rstrip())

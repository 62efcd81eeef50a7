import re

import pytest
from django.core.management import get_commands

from controlplane import cli

APPS = ("controlplane", "provisioning", "insights", "alerts", "fleet", "changeover_cli")


def run(monkeypatch, *arguments):
    monkeypatch.setattr("sys.argv", ["changeover", *arguments])
    cli.main()


@pytest.mark.parametrize("arguments", [[], ["--help"], ["-h"], ["help"]])
def test_the_help_lists_every_own_command_from_up_on_and_no_other(monkeypatch, capsys, arguments):
    run(monkeypatch, *arguments)
    listed = re.findall(r"^  (\w+)", capsys.readouterr().out, re.M)
    assert listed[0] == "up"
    assert set(listed) == {name for name, app in get_commands().items() if app in APPS}


@pytest.mark.parametrize(
    ("command", "said"), [("flush", "no command 'flush'"), ("rotate-key", "Did you mean `rotate_key`")]
)
def test_another_command_is_refused(monkeypatch, command, said):
    with pytest.raises(SystemExit, match=said):
        run(monkeypatch, command, "--help")


def test_a_command_has_help_of_its_own(monkeypatch, capsys):
    run(monkeypatch, "help", "up")
    assert "--address" in capsys.readouterr().out

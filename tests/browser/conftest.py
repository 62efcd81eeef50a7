import pkgutil
from importlib import import_module

import pytest
from django.apps import apps

from provisioning import migrations
from provisioning.models import Version
from tests.support.browser import log_in
from tests.support.databases import Hosted


@pytest.fixture
def shipped(db):
    # A test with a live server flushes every table, the shipped catalogue too.
    if not Version.objects.exists():
        for module in pkgutil.iter_modules(migrations.__path__):
            if ship := getattr(import_module(f"{migrations.__name__}.{module.name}"), "ship", None):
                ship(apps, None)


@pytest.fixture
def tab(page, stack):
    """Logged in to the real stack. An error in the console fails the test, and its databases are deleted."""
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("dialog", lambda question: question.accept())
    log_in(page, stack.url, *stack.login)
    yield page
    page.close()
    for database in stack.api.get("databases/").json()["results"]:
        if database["name"].startswith("Browser "):
            Hosted(stack, database["id"], database["deployment"]).delete()
    assert not errors

"""Databases that exist only as rows, and their pages as a reader meets them."""

import html
import re

from django.urls import reverse

from provisioning.models import BackupPolicy, Database, Deployment, Member, Operation, Plan

PASSWORD = "s3cret-of-the-app"


def make_database(team, name="shop", roles=("primary", "secondary", "secondary"), **fields):
    topology = "standalone" if roles == ("standalone",) else "replica_set"
    defaults = {"state": "ready", "version": "7.0.34", "fcv": "7.0", "topology": topology}
    deployment = Deployment.objects.create(
        team=team, replica_set="rs-1" if len(roles) > 1 else "", **defaults | fields
    )
    for number, role in enumerate(roles):
        Member.objects.create(
            deployment=deployment,
            number=number,
            address=f"db{number}.invalid:27017",
            role=role,
            version=deployment.version,
            wanted_version=deployment.version,
        )
    plan = Plan.objects.filter(topology=topology).first() if deployment.managed else None
    database = Database.objects.create(
        team=team, name=name, namespace="app", plan=plan, deployment=deployment
    )
    database.users.create(username="app", password=PASSWORD)
    if deployment.managed:
        BackupPolicy.objects.create(database=database)
    return database


def make_operation(database, kind="change_version", state="running", **fields):
    defaults = {
        "title": f"Change {database} from 7.0.34 to 8.0.23",
        "params": {"version": "8.0.23", "from": "7.0.34", "accept_irreversible": False},
    }
    return Operation.objects.create(
        team=database.team,
        database=database,
        deployment=database.deployment,
        kind=kind,
        state=state,
        **defaults | fields,
    )


def url(name, row=None):
    return reverse(f"provisioning:{name}", args=[row.pk] if row else [])


def words(response, card=None):
    """The text of the page, or of the <article> with that id."""
    assert response.status_code == 200
    pattern = rf'<article id="{card}".*?</article>' if card else "<main.*</main>"
    markup = re.search(pattern, response.text, re.DOTALL)[0]
    spaced = re.sub(r"</?(?:div|td|th|dt|dd|li|p|h\d|small|option)\b[^>]*>", " ", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", spaced)).split())


def hidden_fields(response, action):
    form = re.search(rf'<form method="post" action="{action}.*?</form>', response.text, re.DOTALL)[0]
    found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form)
    return {name: html.unescape(value) for name, value in found}

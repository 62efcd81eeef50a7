"""A dyno has no file of authorities, unless its app writes one."""

import pytest
from django.utils import timezone

from controlplane.accounts.models import Membership
from fleet import tasks
from fleet.heroku import config
from provisioning.models import Certificate, Deployment, Host
from provisioning.runtime import certificates
from tests.support.add_ons import database_of, move_member, uri_of
from tests.support.stack import CHECKOUT

pytestmark = pytest.mark.usefixtures("wait")

WITH_FILE = "&tls=true&tlsCAFile=changeover-ca.pem"
CONFIRM = "The line is deployed"


def set_tls(mode):
    Deployment.objects.update(tls=mode)
    tasks.compare_heroku()


def certify(**fields):
    certificate = certificates.issue(Host.objects.get().pk, "db.invalid")
    vars(certificate).update({"activated_at": timezone.now()} | fields)
    certificate.save()
    tasks.compare_heroku()


@pytest.mark.parametrize("plan", ["sandbox", "production"])
def test_an_app_keeps_a_string_that_works_until_it_is_said_to_have_the_file(add_ons, wait, plan):
    add_on = add_ons.provisioned(plan)
    browser, pages = add_ons.signed_on(add_on), f"/databases/{database_of(add_on).pk}/"
    assert (".profile" in browser.get(pages).text, ".profile" in browser.get(f"{pages}security/").text) == (
        False,
        True,
    )
    set_tls("optional")
    assert len(add_on.pushes) == 1
    move_member(add_on)
    tasks.compare_heroku()
    assert add_on.config == {"MONGODB_URI": uri_of(add_on).replace(WITH_FILE, "")}
    assert CONFIRM in browser.get(pages).text

    for _ in range(2):
        assert CONFIRM not in browser.post(f"{pages}heroku/ca-file/", follow=True).text
        wait()
    assert add_on.config == {"MONGODB_URI": uri_of(add_on), "MONGODB_CA_CERT": certificates.own_root()}
    assert (WITH_FILE in add_on.uri, len(add_on.pushes)) == (True, 3)


def test_a_viewer_cannot_say_so(add_ons):
    add_on = add_ons.provisioned()
    browser = add_ons.signed_on(add_on)
    Membership.objects.update(role="viewer")
    browser.post(f"/databases/{database_of(add_on).pk}/heroku/ca-file/")
    set_tls("optional")
    assert "tls" not in add_on.uri


def test_required_tls_is_sent_at_once_and_not_taken_back_while_it_is_optional(add_ons):
    add_on = add_ons.provisioned()
    set_tls("required")
    set_tls("optional")
    assert (WITH_FILE in add_on.uri, len(add_on.pushes)) == (True, 2)
    certify(root="An operator's root")
    assert add_on.config["MONGODB_CA_CERT"].endswith("An operator's root")
    set_tls("off")
    assert add_on.uri == add_on.pushes[0]


def test_public_certificates_need_no_file_until_a_private_one_is_active(add_ons):
    add_on = add_ons.provisioned()
    certify(is_public=True)
    set_tls("optional")
    assert add_on.config == {"MONGODB_URI": f"{add_on.pushes[0]}&tls=true"}
    certify(activated_at=None)
    assert (WITH_FILE in uri_of(add_on), len(add_on.pushes)) == (True, 2)
    Certificate.objects.usable().delete()
    Certificate.objects.update(activated_at=timezone.now())
    tasks.compare_heroku()
    assert WITH_FILE in add_on.uri


@pytest.mark.parametrize("plan", ["sandbox", "production"])
@pytest.mark.parametrize("is_public", [False, True])
def test_the_answer_to_an_order_gives_the_line_if_the_app_needs_it(add_ons, heroku, wait, plan, is_public):
    Host.objects.update(address="db.invalid")
    certify(is_public=is_public)
    add_on = heroku.add(plan)
    is_told = config.PROFILE_LINE in add_ons.provision(add_on).json()["message"]
    add_ons.finish_creating(add_on)
    wait()
    assert "&tls=true" in add_on.uri
    assert is_told == (WITH_FILE in add_on.uri) == ("MONGODB_CA_CERT" in add_on.config) != is_public


def test_the_manual_gives_the_same_line():
    assert config.PROFILE_LINE in (CHECKOUT / "docs/heroku.md").read_text()

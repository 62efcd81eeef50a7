"""EMAIL_URL, as a process of the product reads it."""

import os
import ssl
import subprocess
import sys

import pytest

from controlplane.settings.mail import _configuration
from tests.support.mail import Mailbox
from tests.support.watched_network import write_certificate


@pytest.mark.parametrize(
    ("url", "mode"),
    [
        ("smtps://mail.example.com:465", "implicit"),
        ("SMTPS://ops:p%40ss@mail.example.com", "implicit"),
        ("smtps://mail.example.com:2465", "implicit"),
        ("smtp+ssl://mail.example.com:465", "implicit"),
        ("smtp+tls://mail.example.com:465", "implicit"),
        ("smtp://mail.example.com:465", "implicit"),
        ("smtps://mail.example.com:587", "starttls"),
        ("smtp+tls://mail.example.com:587", "starttls"),
        ("smtp://mail.example.com:25", "plain"),
    ],
)
def test_the_scheme_and_the_port_choose_the_kind_of_tls(url, mode):
    chosen = _configuration(url)
    assert bool(chosen.get("EMAIL_USE_SSL")) == (mode == "implicit")
    assert bool(chosen.get("EMAIL_USE_TLS")) == (mode == "starttls")


@pytest.mark.real
def test_smtps_reaches_a_server_that_speaks_tls_from_the_first_byte_if_it_is_trusted(tmp_path, pytestconfig):
    def send(**variables):
        variables |= {
            "CHANGEOVER_HOME": str(tmp_path / "home"),
            "DJANGO_SETTINGS_MODULE": "controlplane.settings",
            "EMAIL_URL": f"smtps://ops:secret@localhost:{mailbox.port}",
        }
        script = "from django.core.mail import send_mail; send_mail('Hello', '', None, ['ann@example.com'])"
        return subprocess.run(
            [sys.executable, "-c", script],
            cwd=pytestconfig.rootpath,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )

    write_certificate(pem := tmp_path / "server.pem", "localhost")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    mailbox = Mailbox(ssl_context=context)
    mailbox.start()
    try:
        assert "CERTIFICATE_VERIFY_FAILED" in send().stderr
        assert send(SSL_CERT_FILE=str(pem)).stderr == ""
    finally:
        mailbox.stop()
    assert [message["Subject"] for message in mailbox.messages] == ["Hello"]

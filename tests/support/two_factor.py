import time
from base64 import b32decode

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP


def code_for(key, seconds_ahead=0):
    """What an authenticator app shows, by another implementation than allauth's."""
    return TOTP(b32decode(key), 6, SHA1(), 30).generate(time.time() + seconds_ahead).decode()


def add_app(browser):
    """Adds an authenticator app through its page, and returns its key."""
    key = browser.get("/accounts/authenticator-app/").context["form"].secret
    assert browser.post("/accounts/authenticator-app/", {"code": code_for(key)}).status_code == 302
    return key


def recovery_codes(browser):
    return browser.get("/accounts/recovery-codes/download/").text.split()


def is_in(browser):
    return browser.get("/teams/").status_code == 200


def second_step(browser, code):
    return browser.post("/accounts/login/second-step/", {"code": code})

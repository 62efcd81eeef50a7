"""Posts to a URL that a customer gave. The URL is a secret, so no answer or error quotes any part of it."""

import base64
import http.client
import re
import socket
import ssl
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from ipaddress import ip_address

import httpx
from django.conf import settings

from alerts.transports.base import Refused, SendError, Throttled, retry_after
from controlplane.refusals import Refusal
from controlplane.text import bare, one_line
from provisioning.domain import addresses
from provisioning.drivers import sources

# For connecting, sending and reading together.
TIMEOUT_SECONDS = 10.0
ANSWER_LIMIT = 64
MAX_LENGTH = 2000
# A shorter path would be given away by its last four characters.
SHORTEST_SHOWN_PATH = 16
PORTS = {"http": 80, "https": 443}
NOT_PUBLIC = (
    "The URL's host is not at a public address. Give a public one, or ask an operator to allow that network."
)


def clean(typed: str) -> str:
    """Returns a pasted URL in its normal form. It may stand in quotes or brackets, or in a curl command."""
    text = one_line(typed)
    found = {bare(word).removesuffix(">") for word in re.findall(r"(?i)\bhttps?://\S+", text)}
    if len(found) > 1:
        raise _invalid("Give one URL at a time.")
    if not found:
        raise _invalid("A URL starts with https:// or http://.")
    # What follows a space may be the rest of the URL, as when a line was wrapped.
    if not re.search(r"(?i)https?://\S+$", text) and not text.startswith("curl "):
        raise _invalid("A URL has no space or line break, and nothing after it.")
    try:
        url = httpx.URL(found.pop()).copy_with(fragment=None)
        has_host = re.fullmatch(rb"[\w.:-]{1,253}", url.raw_host) and url.host
    except (httpx.InvalidURL, ValueError):
        raise _invalid("This is not a valid URL. Check its host and port.") from None
    if not has_host or not 0 < _port(url) < 2**16:
        raise _invalid("This is not a valid URL. Check its host and port.")
    if "••••" in text or "…" in text:
        raise _invalid("This URL is shortened or masked. Copy the whole of it.")
    if len(str(url)) > MAX_LENGTH:
        raise _invalid(f"A URL has at most {MAX_LENGTH:,} characters.")
    return str(url)


def label(destination: str) -> str:
    url = httpx.URL(destination)
    host, path = url.netloc.decode()[-200:], url.raw_path.decode().strip("/")
    if len(path) >= SHORTEST_SHOWN_PATH:
        return f"{host}/••••{path[-4:]}"
    # Some services put the secret in the host's name.
    is_secret = not path and host.count(".") > 1 and not _is_address(url.host)
    return f"••••.{host.partition('.')[2]}" if is_secret else f"{host}/••••"


def allowed_networks(by_operator: bool) -> Sequence[str]:
    return addresses.ANYWHERE if by_operator else settings.COPY_ALLOWED_NETWORKS


def require_allowed(destination: str, allowed: Sequence[str]) -> None:
    """Refuses a URL that is known to lead to a private address. Each delivery checks again."""
    try:
        _checked_addresses(httpx.URL(destination), allowed)
    except Refused as error:
        raise Refusal("address_not_allowed", str(error), field="url") from None
    except SendError:
        pass  # DNS may know it later.


def post(
    destination: str,
    allowed: Sequence[str],
    body: bytes,
    headers: Mapping[str, str],
    refusing: Collection[int],
) -> str:
    """Posts JSON, and returns the answer or raises a SendError. No retry follows a status in `refusing`."""
    response, text = _exchange(httpx.URL(destination), allowed, body, headers)
    status = response.status
    answer = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
    # A body can quote the URL in any encoding, so only an error code such as Slack's is kept.
    if status >= 300 and re.fullmatch(r"[a-z]+(_[a-z]+)+", text) and text not in destination.lower():
        answer += f" ({text})"
    if httpx.codes.is_success(status):
        return answer
    if httpx.codes.is_redirect(status):
        raise Refused(f"{answer}. A redirect is not followed: give the channel the final URL.")
    if status in refusing:
        raise Refused(answer)
    if status == httpx.codes.TOO_MANY_REQUESTS:
        raise Throttled(answer, retry_after(response.getheader("Retry-After", "")))
    raise SendError(answer, in_doubt=httpx.codes.is_server_error(status))


def _exchange(
    url: httpx.URL, allowed: Sequence[str], body: bytes, headers: Mapping[str, str]
) -> tuple[http.client.HTTPResponse, str]:
    """Uses http.client, which takes our socket, and knows no proxy, redirect or compression."""
    checked = _checked_addresses(url, allowed)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    plain = _connect(checked)
    with plain, _cut_off_at(deadline, plain), closing(http.client.HTTPConnection("unused")) as connection:
        connection.sock = _with_tls(plain, url) if url.scheme == "https" else plain
        try:
            connection.request("POST", url.raw_path.decode(), body, {**_headers(url), **headers})
            response = connection.getresponse()
        except (OSError, http.client.HTTPException):
            raise SendError(f"No HTTP answer came within {TIMEOUT_SECONDS:g} s.", in_doubt=True) from None
        with response, suppress(OSError, ValueError, http.client.HTTPException):
            return response, response.read(ANSWER_LIMIT).decode(errors="replace").strip()
        return response, ""


def _checked_addresses(url: httpx.URL, allowed: Sequence[str]) -> list[str]:
    name = url.raw_host.decode()
    host = f"[{name}]:{_port(url)}" if ":" in name else f"{name}:{_port(url)}"
    try:
        checked = sources.checked_addresses([host], allowed)[host]
    except sources.OutOfReach:
        raise SendError("DNS does not answer for the URL's host.") from None
    except Refusal:
        raise Refused(NOT_PUBLIC) from None
    if not checked:
        raise SendError("DNS does not know the URL's host. Check its spelling.")
    return checked


def _connect(checked: list[str]) -> socket.socket:
    """Connects by number, so that DNS cannot answer otherwise than it did for the check."""
    for address in checked:
        number, _, port = address.rpartition(":")
        try:
            connected = socket.create_connection((number.strip("[]"), int(port)), TIMEOUT_SECONDS / 3)
        except OSError as error:
            cause = error.strerror or "timed out"
        else:
            connected.settimeout(TIMEOUT_SECONDS)
            return connected
    raise SendError(f"The URL's host could not be reached: {cause}.")


@contextmanager
def _cut_off_at(deadline: float, connected: socket.socket) -> Iterator[None]:
    """Ends the connection at the deadline. A socket's own timeout starts afresh with every byte."""

    def cut_off() -> None:
        with suppress(OSError):
            handle.shutdown(socket.SHUT_RDWR)

    # TLS takes over the socket's descriptor.
    with connected.dup() as handle:
        (timer := threading.Timer(deadline - time.monotonic(), cut_off)).start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _with_tls(plain: socket.socket, url: httpx.URL) -> socket.socket:
    try:
        return tls_context().wrap_socket(plain, server_hostname=url.raw_host.decode())
    except ssl.SSLCertVerificationError:
        cause = "It needs one from a public CA that has not expired, for the name in the URL."
        raise SendError(f"The host's certificate is not trusted. {cause}") from None
    except OSError:
        raise SendError("The TLS handshake failed. Check that the port serves https.") from None


@cache
def tls_context() -> ssl.SSLContext:
    """Returns a cached TLS context, since loading the CA certificates costs more than a delivery."""
    context = httpx.create_ssl_context(trust_env=False)
    # Adds SSL_CERT_FILE. httpx would trust that file alone, and so neither PagerDuty nor Slack.
    context.load_default_certs()
    return context


def _headers(url: httpx.URL) -> dict[str, str]:
    headers = {
        "Host": url.netloc.decode(),
        "Content-Type": "application/json",
        "User-Agent": "Changeover",
        "Connection": "close",
    }
    if url.userinfo:
        login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
    return headers


def _port(url: httpx.URL) -> int:
    return PORTS[url.scheme] if url.port is None else url.port


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False


def _invalid(cause: str) -> Refusal:
    return Refusal("invalid_url", cause, field="url")

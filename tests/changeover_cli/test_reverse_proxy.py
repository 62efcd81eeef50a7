import re
import ssl

import httpx
import pytest

from tests.support.programs import shared_package
from tests.support.servers import Server
from tests.support.stack import CHECKOUT, Stack, log_in

pytestmark = [pytest.mark.real, pytest.mark.slow]


def start_as_documented(proxy, upstream):
    page = (CHECKOUT / "docs/guides/server.md").read_text()
    site = re.search(r"(server {\s+listen 443.*?)END", page, re.DOTALL)[1]
    for documented, ours in {
        "listen 443": f"listen 127.0.0.1:{proxy.port}",
        "/etc/ssl/db.example.com.pem": "cert.pem",
        "/etc/ssl/db.example.com.key": "key.pem",
        "http://127.0.0.1:8000": upstream,
    }.items():
        assert documented in site
        site = site.replace(documented, ours)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    config = proxy.folder / "nginx.conf"
    config.write_text(f"daemon off; pid pid; events {{}} http {{ access_log off; {scratch} {site} }}")
    config.chmod(0o644)
    proxy.make_certificate("DNS:db.example.com")
    nginx = shared_package("nginx").with_name("sbin") / "nginx"
    proxy.command = [nginx, "-e", "stderr", "-p", proxy.folder, "-c", config]
    proxy.start()


def test_the_documented_nginx_site_serves_logins_and_links_over_https():
    with Server() as proxy:
        host = f"db.example.com:{proxy.port}"
        with Stack({"CHANGEOVER_URL": f"https://{host}/", "CHANGEOVER_PROXY_COUNT": 1}) as stack:
            start_as_documented(proxy, stack.url)
            assert f"ready at https://{host}\n" in stack.log
            trust = ssl.create_default_context(cafile=proxy.folder / "cert.pem")
            trust.check_hostname = False
            with httpx.Client(
                base_url=f"https://127.0.0.1:{proxy.port}",
                headers={"Host": host, "Origin": f"https://{host}"},
                verify=trust,
                timeout=60,
                trust_env=False,
            ) as browser:
                log_in(browser, *stack.login)
                assert browser.get("/versions/").status_code == 200
                assert {cookie.secure for cookie in browser.cookies.jar} == {True}
                token = {"Authorization": stack.api.headers["Authorization"]}
                page = browser.get("/api/v1/versions/?page_size=1", headers=token).json()
                assert page["next"].startswith(f"https://{host}/api/v1/versions/")
                assert browser.get("/healthz", headers={"Host": "other.example.com"}).status_code == 400

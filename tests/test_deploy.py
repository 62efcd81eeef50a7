"""docs/guides/server.md, word for word, on a new Debian machine with systemd."""

import re
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from provisioning.domain.tls import CA_FILE
from tests.support import network
from tests.support.machine import debian, machine
from tests.support.programs import CACHE, link_programs
from tests.support.stack import CHECKOUT, FINAL_STATES, NO_KEPT_CONNECTIONS, log_in
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("deploy")]

NAME = "db.example.com"
STEPS = "".join(re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/guides/server.md").read_text(), re.DOTALL))
WITH_SETTINGS = "set -a; . /etc/changeover.env; set +a;"


class Site:
    def __init__(self, host, output):
        self.host, self.output = host, output
        self.login = re.search(r"Email: +(\S+)\s+Password: +(\S+)", output).groups()
        self.token = host.run(f"{WITH_SETTINGS} changeover token {self.login[0]}")
        self.api = self.client("api/v1/", Authorization=f"Bearer {self.token}")

    def client(self, path="", **headers):
        return httpx.Client(
            base_url=f"https://{NAME}/{path}",
            headers={"Origin": f"https://{NAME}"} | headers,
            verify=ssl.create_default_context(cafile=self.host.root / f"etc/ssl/{NAME}.pem"),
            timeout=120,
            limits=NO_KEPT_CONNECTIONS,
            trust_env=False,
        )

    def finish(self, response):
        route = f"operations/{response.raise_for_status().json()['id']}/"
        until(lambda: self.api.get(route).json()["state"] in FINAL_STATES, timeout=600, interval=1)
        operation = self.api.get(route).json()
        assert operation["state"] == "succeeded", operation["reason"]
        return operation

    def await_health(self):
        with self.client() as client:
            until(lambda: client.get("healthz").status_code == 200, timeout=180, interval=1)

    def pids(self, pattern):
        found = self.host.attempt(f"grep -lsaP '^[^ ]*{pattern}' /proc/[0-9]*/cmdline").stdout
        return sorted(re.findall(r"\d+", found))

    @property
    def member_pids(self):
        return self.pids(r"/mongod\x00.*/members/")

    @property
    def journal(self):
        return self.host.run("journalctl --no-pager -u changeover -u changeover-capsules")


def furnish(host):
    """What the page takes for given: a clone, a name and a certificate. MongoDB counts as installed."""
    ignored = [line.strip("/") for line in (CHECKOUT / ".gitignore").read_text().split()]
    shutil.copytree(CHECKOUT, host.root / "srv/clone", ignore=shutil.ignore_patterns(".git", *ignored))
    (host.root / "etc/hosts").write_text(f"127.0.0.1 localhost\n{host.port.address} {NAME}\n")
    (host.root / "etc/resolv.conf").write_text("")
    for folder in (trusted := host.root / "usr/local/share/ca-certificates", host.root / "etc/ssl"):
        folder.mkdir(parents=True, exist_ok=True)
    chain, key = (host.root / f"etc/ssl/{NAME}.{kind}" for kind in ("pem", "key"))
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tests -addext subjectAltName=DNS:{NAME}"
    subprocess.run([*request.split(), "-out", chain, "-keyout", key], check=True, capture_output=True)
    shutil.copy(chain, trusted / "tests.crt")
    # The host gets an address, and would otherwise read MongoDB's own release feed.
    (overrides := host.root / "etc/systemd/system/changeover.service.d").mkdir(parents=True, exist_ok=True)
    (overrides / "tests.conf").write_text("[Service]\nEnvironment=CHANGEOVER_RELEASES_URL=\n")
    link_programs(home := host.root.with_name("home"), ["7.0.34", "8.0.23"], redis=False)
    host.binds = [f"--bind={home}:/var/lib/changeover", f"--bind-ro={home}", f"--bind-ro={CACHE.programs}"]


@contextmanager
def name_leading_to(address):
    resolve = socket.getaddrinfo
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            socket, "getaddrinfo", lambda to, *a, **k: resolve(address if to == NAME else to, *a, **k)
        )
        yield


@pytest.fixture(scope="module")
def site():
    image = debian(re.search(r"apt-get install (.*)", STEPS)[1].split())
    with (
        network.switch(),
        network.port(1) as port,
        machine(image, port) as host,
        name_leading_to(port.address),
    ):
        furnish(host)
        host.boot()
        deployed = Site(host, host.run(f"cd /srv/clone\n{STEPS}"))
        with deployed.api:
            yield deployed


@pytest.fixture(scope="module")
def database(site):
    made = site.finish(
        site.api.post("databases/", json={"name": "shop", "plan": "production", "version": "7.0"})
    )
    authority = site.host.root.with_name(CA_FILE)
    authority.write_text(site.api.get("tls/authorities/").raise_for_status().text)
    uri = site.api.get(f"databases/{made['database']}/connection/").json()["uri"]
    assert CA_FILE in uri
    return made | {"uri": uri.replace(CA_FILE, str(authority))}


def test_the_steps_end_in_a_clean_check_and_the_processes_asked_for(site):
    assert "System check identified no issues (0 silenced)." in site.output
    assert '"worker": true' in site.output
    assert site.host.run("systemd-analyze verify /etc/systemd/system/changeover*.service 2>&1") == ""
    assert len(site.pids(r"--hostname=operations")) == 2
    # With their master.
    assert len(site.pids(r"\x00gunicorn\x00")) == 3
    assert "NOAUTH" in site.host.run("redis-cli --tls --cacert /etc/redis/tls.pem ping")


def test_the_release_feed_of_mongodb_is_not_called(site):
    feed = site.api.get("release-feed/").json()
    assert (feed["schedule"], feed["checked_at"]) == ("off", None)


def test_members_together_get_ten_times_the_cpu_share_of_a_service(site):
    weights = " -o ".join(
        f"-path '*/changeover-capsules.service/cpu.{name}'" for name in ("shares", "weight")
    )
    assert site.host.run(f"cat $(find /sys/fs/cgroup/ {weights})").strip() in ("10240", "1000")


def test_the_steps_leave_an_archive_that_is_whole_and_a_host_without_faults(site):
    check = "changeover restore --check $(ls /var/backups/changeover/* | head -1)"
    assert "The archive is intact" in site.host.run(f"{WITH_SETTINGS} {check}")
    assert "changeover-backup.timer" in site.host.run("systemctl list-timers")
    assert "\n0 faults, " in site.output, site.output[-3000:]


def test_people_get_https_with_secure_cookies_and_links(site):
    plain = httpx.get(f"http://{NAME}/versions/", trust_env=False)
    assert (plain.status_code, plain.headers["Location"]) == (301, f"https://{NAME}/versions/")
    with site.client() as browser:
        log_in(browser, *site.login)
        page = browser.get("/versions/").raise_for_status()
        assert page.headers["Strict-Transport-Security"].startswith("max-age=31536000;")
        assert page.headers["Content-Security-Policy"].startswith("default-src 'none';")
        assert {cookie.secure for cookie in browser.cookies.jar} == {True}
        assert browser.get("/healthz", headers={"Host": "other.example.com"}).status_code == 400
    assert site.api.get("versions/?page_size=1").json()["next"].startswith(f"https://{NAME}/api/v1/versions/")


def test_login_limits_count_each_client_whatever_address_it_claims(site):
    def is_limited(number):
        with site.client(**{"X-Forwarded-For": f"192.0.2.{number}"}) as browser:
            token = re.search(r'"csrfmiddlewaretoken" value="(\w+)"', browser.get("/accounts/login/").text)[1]
            form = {"login": f"nobody{number}@example.com", "password": "wrong", "csrfmiddlewaretoken": token}
            answer = browser.post("/accounts/login/", data=form)
        return answer.status_code == 429 or "Too many" in answer.text

    with network.port(2) as elsewhere, elsewhere.inside():
        assert not is_limited(0)
        assert any(is_limited(number) for number in range(1, 40))
    assert not is_limited(40)


def test_restarting_any_unit_stops_no_member_and_no_write(site, database):
    members = site.member_pids
    assert len(members) == 3
    with Writer(database["uri"]) as writer:
        for command in (
            "systemctl restart changeover",
            "! systemctl restart changeover-capsules",
            "systemctl daemon-reload; systemctl restart postgresql redis-server nginx",
            "systemctl stop changeover; systemctl start changeover",
            "systemctl kill --kill-whom=main -s KILL changeover; sleep 1",
        ):
            site.host.run(command)
            site.await_health()
            assert site.member_pids == members, command
    assert (writer.errors, writer.lost) == ([], [])


def test_a_version_change_through_the_proxy_outlasts_a_killed_worker_and_a_restart(site, database):
    route = f"deployments/{database['deployment']}/"
    preview = site.api.post(f"{route}change-version/", json={"version": "8.0", "dry_run": True}).json()
    assert {check["name"]: check["result"] for check in preview["checks"]}["trial_start"] == "passed"
    with Writer(database["uri"]) as writer:
        started = site.api.post(f"{route}change-version/", json={"version": "8.0"})
        for command in (
            "kill -KILL " + site.pids("--hostname=operations")[0],
            "systemctl restart changeover",
        ):
            before = set(site.member_pids)
            until(lambda before=before: set(site.member_pids) - before, timeout=300)
            site.host.run(command)
        site.finish(started)
    assert (writer.errors, writer.lost) == ([], [])
    members = site.api.get(route).json()["members"]
    assert [(member["version"], member["why_not_isolated"]) for member in members] == [("8.0.23", "")] * 3
    for pid in site.member_pids:
        assert "/changeover-capsules.service/changeover-" in site.host.run(f"cat /proc/{pid}/cgroup")


def test_members_shut_down_cleanly_with_the_machine_and_come_back_with_it(site, database):
    with Writer(database["uri"]) as writer:
        pass
    site.host.power_off()
    locks = list(site.host.root.with_name("home").glob("members/*/data/mongod.lock"))
    assert [lock.read_text() for lock in locks] == [""] * 3
    site.host.boot()
    site.await_health()
    with Writer(database["uri"]) as later:
        kept = later.client.get_default_database()[writer.name].count_documents({})
    assert kept == len(writer.acknowledged) + 1


def test_the_journal_holds_no_secret(site):
    passwords = re.findall(r":(\w{48})@", (site.host.root / "etc/changeover.env").read_text())
    assert len(passwords) == 2
    assert "Changeover is ready at https://db.example.com" in site.journal
    assert [secret for secret in (*passwords, site.login[1], site.token) if secret in site.journal] == []

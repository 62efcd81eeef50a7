"""Everything that a running stack shows, says or leaves behind, by kind and place."""

import json
import re
import threading
from base64 import b64decode
from collections import defaultdict, namedtuple
from contextlib import suppress
from itertools import product

import psutil
import redis
from django.apps import apps
from django.contrib.admindocs.views import extract_views_from_urlpatterns, simplify_regex
from django.urls import get_resolver

from tests.secrecy import known

LOGS = ("up.log", "private/*.log", "private/jobs/*/output.log", "members/*/output.log", "members/*/log/*")
_LAST_WORD = "the recording ends"
Leak = namedtuple("Leak", "name kind place secret")


class Recorder:
    """While entered, it catches what is soon gone: jobs, their logs, messages and stored secrets."""

    def __init__(self, stack):
        self.stack = stack
        self.secrets = set()
        # (kind, place) -> text
        self.texts = defaultdict(str)
        self._read_bytes = defaultdict(int)
        self._over = threading.Event()
        self._redis = redis.Redis.from_url(stack.env["REDIS_URL"], socket_timeout=120)
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._poll, self._listen)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, kind, *_):
        assert kind or all(thread.is_alive() for thread in self._threads), "The recording broke off."
        self._over.set()
        self._redis.echo(_LAST_WORD)
        for thread in self._threads:
            thread.join(120)
        self._redis.close()

    def leaks(self):
        return {
            Leak(name, kind, place, secret)
            for name, secret in self.secrets
            for (kind, place), text in self.texts.items()
            if secret and any(spelling in text for spelling in known.spellings(secret))
        }

    def read_rows(self):
        """Events, timelines and the delivery log, and whatever else SQL holds in the clear."""
        with known.sql_of(self.stack) as sql:
            for table in (model._meta.db_table for model in apps.get_models()):
                self.texts["rows", table] = repr(sql.execute(f"SELECT * FROM {table}").fetchall())

    def read_messages(self, live):
        for number, mail in enumerate(live.mailbox.messages):
            self.texts["mail", number] = f"{mail.items()}\n{mail.get_content()}"
        for number, event in enumerate(live.pagerduty.events):
            self.texts["PagerDuty", number] = json.dumps(event | {"routing_key": ""})

    def read_pages(self, browser, ids):
        """Every URL pattern. `ids` holds those to try, by the word that comes before them in a path."""
        patterns = extract_views_from_urlpatterns(get_resolver().url_patterns)
        for route in sorted({simplify_regex(regex) for _, regex, *_ in patterns}):
            words = re.findall(r"([\w-]+)/<", route)
            for chosen in product(*(ids.get(word, ()) for word in words)):
                path = re.sub(r"<[^>]+>", "{}", route).format(*chosen)
                answer = (self.stack.api if route.startswith("/api/") else browser).get(self.stack.url + path)
                assert answer.status_code not in (429, 500), path
                if answer.is_success:
                    self.texts["pages", route] += f"{answer.headers.raw}\n{answer.text}"

    def _poll(self):
        with known.sql_of(self.stack) as sql:
            is_last = False
            while not is_last:
                is_last = self._over.wait(0.1)
                self.secrets.update(known.in_columns(self.stack, sql))
                self._read_command_lines()
                with suppress(FileNotFoundError):  # A job's folder has just been removed.
                    self._read_logs()

    def _read_command_lines(self):
        every = [process.info for process in psutil.process_iter(["pid", "ppid", "cmdline"])]
        lines = {info["pid"]: " ".join(info["cmdline"] or ()) for info in every}
        own = {self.stack.process.pid, *(pid for pid, line in lines.items() if f"{self.stack.home}/" in line)}
        while children := {info["pid"] for info in every if info["ppid"] in own} - own:
            own |= children
        self.texts.update({("argv", lines[pid]): lines[pid] for pid in own})

    def _read_logs(self):
        for path in (path for pattern in LOGS for path in self.stack.home.glob(pattern)):
            with path.open("rb") as log:
                # A start replaces `output.log`, which is then read from its beginning.
                read = self._read_bytes[path]
                log.seek(read if read <= path.stat().st_size else 0)
                self.texts["logs", str(path.relative_to(self.stack.home))] += log.read().decode("latin-1")
                self._read_bytes[path] = log.tell()

    def _listen(self):
        with self._redis.monitor() as monitor:
            while _LAST_WORD not in (command := monitor.next_command()["command"]):
                bodies = [b64decode(body).decode() for body in re.findall(r'"body": "([\w+/=]+)"', command)]
                self.texts["Redis", command.split()[0]] += "\n".join([command, *bodies])

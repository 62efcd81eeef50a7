import re
import signal
import subprocess
from contextlib import contextmanager

import pymongo
import pytest

from insights.demo import services
from tests.support.databases import Hosted
from tests.support.rows.databases import make_database, make_host
from tests.support.stack import Stack
from tests.support.waiting import until


@pytest.fixture
def demo(stack, tmp_path):
    """`with demo() as (process, said):`"""

    @contextmanager
    def run(*options):
        log = tmp_path / "demo.log"
        with log.open("w") as output:
            command = [stack.program, "demo", *options]
            process = subprocess.Popen(command, env=stack.env, stdout=output, stderr=output)

        def said(pattern):
            until(lambda: process.poll() is not None or re.search(pattern, log.read_text()), timeout=300)
            found = re.search(pattern, log.read_text())
            assert found, pattern
            return found

        try:
            yield process, said
        finally:
            process.kill()
            process.wait()
            print(log.read_text())

    yield run
    if "demo" in {database["name"] for database in stack.api.get("databases/").json()["results"]}:
        stack.manage("demo", "--remove")


def hosted_at(stack, text):
    database = stack.api.get(f"databases/{re.search(r'/databases/([0-9a-f-]+)/', text)[1]}/").json()
    return Hosted(stack, database["id"], database["deployment"])


def writes_in(hosted):
    with pymongo.MongoClient(hosted.uri) as client:
        shop = client.get_default_database()
        assert shop.orders.count_documents({}) == 50_000
        return sum(product["sold"] for product in shop.products.find())


def writes_without_an_error(text):
    counted = re.search(r"Stopped\. writes: ([\d,]+)  reads: [1-9]\d*  errors: 0 ", text)[1]
    assert f"holds {counted} writes" in text
    return int(counted.replace(",", ""))


@pytest.mark.real
@pytest.mark.slow
def test_it_shows_charts_advice_and_a_change_that_the_shop_does_not_notice(stack, demo):
    with demo("--once") as (process, said):
        assert process.wait(500) == 0
        output = said(r"(?s).+")[0]
    with hosted_at(stack, output) as hosted:
        assert hosted.versions == ["8.0.23"] * 3
        assert writes_in(hosted) == writes_without_an_error(output) > 0
        advice = stack.api.get(f"databases/{hosted.id}/index-advice/").json()
        assert [row["keys"] for row in advice["add"]] == [[["customer", 1], ["placed_at", -1]]]
        charts = stack.api.get(f"databases/{hosted.id}/charts/").json()["charts"]
        operations = next(chart for chart in charts if chart["key"] == "operations")
        assert any(any(line["values"]) for line in operations["lines"])
        links, browser = re.findall(r"http://\S+", output), stack.browser()
        assert [link.startswith(stack.url) and browser.get(link).status_code for link in links] == [200] * 6

        assert "is deleted" in stack.manage("demo", "--remove")
        assert [server.process for server in hosted.servers] == [None] * 3


@pytest.mark.real
@pytest.mark.slow
def test_it_can_be_stopped_repeated_and_removed_at_any_time(stack, demo):
    with demo() as (process, said):
        said("Create demo")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130

    with demo() as (process, said):
        hosted = hosted_at(stack, said(r"Overview: .*")[0])
        assert "running already" in stack.run("demo").stderr
        said(r"to 8.0.23: succeeded.*\nwrites: ")
        process.terminate()
        assert process.wait(60) == 0
        first = writes_without_an_error(said(r"(?s)Stopped.*--remove")[0])

    again = stack.manage("demo", "--once")
    assert hosted.versions == ["7.0.34"] * 3
    assert writes_in(hosted) == first + writes_without_an_error(again)

    with demo("--no-change") as (process, said):
        said("writes: ")
        stack.manage("demo", "--remove")
        said("demo was deleted")
        assert process.wait(60) == 0
    assert stack.manage("demo", "--remove") == "There is no demo database."


@pytest.mark.real
def test_without_a_control_plane_it_says_what_to_start():
    with Stack(autostart=False) as stack:
        refused = stack.run("demo")
    assert refused.returncode == 1
    assert "Start `changeover up`" in refused.stderr


def test_a_database_that_is_only_called_demo_is_left_alone(operator):
    make_host()
    make_database(operator.memberships.get().team, name="demo")
    assert services.creation() is None
    creation = services.create(operator)
    assert creation.database.name == "demo-2"
    assert services.creation() == creation

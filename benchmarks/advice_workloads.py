"""Three applications for benchmarks.advice. Each has 23 indexes besides _id, and needs 6.

The advisor was not developed against `events` and `people`, so that they test it: keep it that way.
"""

from datetime import UTC, datetime, timedelta

from pymongo import IndexModel

START = datetime(2025, 1, 1, tzinfo=UTC)


def minute(number):
    return START + timedelta(minutes=number)


def indexes(text):
    """From "a -b, c": an index on a and b descending, and one on c."""
    patterns = (
        [(name.lstrip("-"), -1 if name[0] == "-" else 1) for name in one.split()] for one in text.split(",")
    )
    return [IndexModel(pattern) for pattern in patterns]


class Orders:
    """A shop's lists and look-ups, with an index for every field that anyone once asked about."""

    name = "orders"
    statuses = ("new", "paid", "packed", "sent", "returned")
    indexes = indexes(
        "customer, status, created, total, country, sku, warehouse, courier, coupon, updated, channel,"
        "weight, invoice, -created, status country, created status, total status, country channel,"
        "channel coupon, sku warehouse weight, updated courier, coupon total, weight total"
    )

    def document(self, random, number):
        return {
            "_id": number,
            "customer": random.randrange(4000),
            "status": random.choice(self.statuses),
            "created": minute(number),
            "updated": minute(number + random.randrange(5000)),
            "total": random.randrange(100, 100_000),
            "country": f"c{random.randrange(30)}",
            "sku": f"sku-{random.randrange(2000)}",
            "warehouse": random.randrange(12),
            "courier": f"courier-{random.randrange(8)}",
            "coupon": f"coupon-{random.randrange(500)}",
            "channel": random.choice(("web", "app", "phone")),
            "weight": random.randrange(20_000),
            "invoice": f"INV-{number * 7919 % 1_000_003}",
        }

    def commands(self, random, documents):
        def find(condition, **more):
            return {"find": self.name, "filter": condition} | more

        customer, status = random.randrange(4000), random.choice(self.statuses)
        country, sku = f"c{random.randrange(30)}", f"sku-{random.randrange(2000)}"
        since = random.randrange(documents // 2)
        return {
            "a customer's latest": find({"customer": customer}, sort={"created": -1}, limit=10),
            "all of a customer's": find({"customer": customer}),
            "a warehouse's queue": find({"status": status, "warehouse": 3}, sort={"created": 1}, limit=50),
            "a country's largest": find(
                {"country": country, "total": {"$gte": 90_000}}, sort={"total": -1}, limit=20
            ),
            "a product lately": find({"sku": sku, "created": {"$gte": minute(since)}}),
            "a courier's day": find(
                {"courier": "courier-2", "updated": {"$gte": minute(since), "$lt": minute(since + 1440)}}
            ),
            "an invoice": find({"invoice": f"INV-{since * 7919 % 1_000_003}"}),
        }


class Events:
    """Telemetry, read by time: lists of values, an $or, arrays, nested fields and pipelines."""

    name = "events"
    indexes = indexes(
        "at, level, service, host.name, host.zone, tags, trace, user, code, took, route, release, at service,"
        "at level, at tags, -at host.name, level code, route took, release service, host.zone level,"
        "user route, code took route, took at"
    )

    def document(self, random, number):
        return {
            "_id": number,
            "at": minute(number),
            "level": random.choices(("debug", "info", "warn", "error", "fatal"), (40, 50, 7, 2, 1))[0],
            "service": f"service-{random.randrange(25)}",
            "host": {"name": f"host-{random.randrange(200)}", "zone": random.choice("abc")},
            "tags": [f"tag-{random.randrange(300)}" for _ in range(3)],
            "trace": f"trace-{number // 8}",
            "user": random.randrange(10_000),
            "code": random.choice((200, 200, 200, 201, 404, 500)),
            "took": int(random.expovariate(1 / 80)),
            "route": f"/route/{random.randrange(60)}",
            "release": number // 5000,
        }

    def commands(self, random, documents):
        def find(condition, **more):
            return {"find": self.name, "filter": condition} | more

        since = random.randrange(documents // 2)
        week = {"$gte": minute(since), "$lt": minute(since + 10_080)}
        service, newest = f"service-{random.randrange(25)}", {"sort": {"at": -1}, "limit": 50}
        slowest = [
            {"$match": {"route": f"/route/{random.randrange(60)}", "code": 500}},
            {"$sort": {"took": -1}},
        ]
        return {
            "a service's errors": find({"service": service, "level": {"$in": ["error", "fatal"]}}, **newest),
            "a service's warnings in a week": find({"service": service, "level": "warn", "at": week}),
            "a host's week": find({"host.name": f"host-{random.randrange(200)}", "at": week}, sort={"at": 1}),
            "a tag's latest": find({"tags": f"tag-{random.randrange(300)}"}, **newest),
            "a trace or a user": find({"$or": [{"trace": f"trace-{since // 8}"}, {"user": since % 10_000}]}),
            "a route's slowest failures": {
                "aggregate": self.name,
                "pipeline": [*slowest, {"$limit": 20}],
                "cursor": {},
            },
        }


class People:
    """A directory for many tenants: writes, a collation, a prefix search, $elemMatch and a mixed sort."""

    name = "people"
    any_case = {"locale": "en", "strength": 2}
    indexes = (
        IndexModel("login", unique=True),
        *indexes(
            "tenant, email, surname, given, city, score, joined, seen, plan, manager, roles.team, roles.kind,"
            "tenant plan, tenant city, surname given, score tenant, seen tenant, plan joined, city surname,"
            "manager joined, joined score, given city"
        ),
    )

    @staticmethod
    def word(random, length):
        return "".join(random.choices("abcdefghijkl", k=length))

    def document(self, random, number):
        return {
            "_id": number,
            "login": f"login-{number}",
            "tenant": random.randrange(50),
            "email": f"Person{number}@Example.com",
            "surname": self.word(random, 6),
            "given": self.word(random, 4),
            "city": f"city-{random.randrange(100)}",
            "score": random.randrange(1000),
            "joined": minute(random.randrange(500_000)),
            "seen": minute(random.randrange(500_000)),
            "plan": random.choice(("free", "free", "team", "business")),
            "manager": random.randrange(5000),
            "roles": [
                {"team": random.randrange(800), "kind": random.choice(("lead", "member", "guest"))}
                for _ in range(2)
            ],
        }

    def commands(self, random, documents):
        def find(condition, **more):
            return {"find": self.name, "filter": condition} | more

        def update(condition, multi):
            return {
                "update": self.name,
                "updates": [{"q": condition, "u": {"$inc": {"visits": 1}}, "multi": multi}],
            }

        number, tenant = random.randrange(documents), random.randrange(50)
        lead = {"$elemMatch": {"team": random.randrange(800), "kind": "lead"}}
        return {
            "a login": update({"login": f"login-{number}"}, False),
            "an address in any case": find({"email": f"person{number}@example.com"}, collation=self.any_case),
            "type-ahead": find(
                {"tenant": tenant, "surname": {"$regex": f"^{self.word(random, 2)}"}},
                sort={"surname": 1},
                limit=10,
            ),
            "a leaderboard": find({"tenant": tenant}, sort={"score": -1, "joined": 1}, limit=25),
            "a team's leads": find({"roles": lead}),
            "remind the idle": update(
                {"tenant": tenant, "plan": "team", "seen": {"$lt": minute(20_000)}}, True
            ),
        }


WORKLOADS = {workload.name: workload for workload in (Orders(), Events(), People())}

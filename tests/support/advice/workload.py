"""One of each kind of command, and the shape that it must have on every series."""

from pymongo import DeleteOne

SECRET = "s3cret"
SHAPES = {
    "find({ n: { $gte: ? } }).sort({ user: -1 })",
    "count({ state: ? })",
    "count({ user: ? })",
    "update({ state: ?, user: ? })",
    "delete({ note: ? })",
    "findAndModify({ state: { $in: [?] } }).sort({ n: 1 })",
    "distinct({ n: { $lt: ? } })",
    'aggregate([{ $match: { state: ? } }, { $group: { _id: "$user", total: { $sum: "$n" } } }])',
    "insert()",
    "find(too large to be recorded)",
}


def run_and_check(routes, app, bulk=False):
    routes.profile()
    orders = app.orders
    for least in (100, 200):
        list(orders.find({"n": {"$gte": least}}, batch_size=150).sort("user", -1))
    orders.count_documents({"state": SECRET})
    app.command("count", "orders", query={"user": 3})
    orders.update_many({"user": 3, "state": "s3"}, {"$set": {"note": SECRET}})
    orders.delete_one({"note": SECRET})
    orders.find_one_and_update(
        {"state": {"$in": ["s1", SECRET]}}, {"$set": {"note": SECRET}}, sort=[("n", 1)]
    )
    orders.distinct("user", {"n": {"$lt": 5}})
    list(
        orders.aggregate(
            [{"$match": {"state": SECRET}}, {"$group": {"_id": "$user", "total": {"$sum": "$n"}}}]
        )
    )
    orders.insert_one({"note": SECRET})
    orders.find_one({"note": {"$in": [f"{SECRET}{n}" for n in range(9000)]}})
    if bulk:
        app.client.bulk_write([DeleteOne({"note": SECRET}, namespace=orders.full_name)])
    routes.indexes()

    shapes = routes.shapes()
    assert set(shapes) == SHAPES
    paged = shapes["find({ n: { $gte: ? } }).sort({ user: -1 })"]
    counts = [
        paged["figures"][name] for name in ("count", "returned", "documents_examined", "sorted_in_memory")
    ]
    assert (counts, paged["plan"]) == ([2, 900, 1200, 2], "COLLSCAN")
    assert shapes["update({ state: ?, user: ? })"]["figures"]["returned"] == 10
    assert shapes["delete({ note: ? })"]["figures"]["count"] == 1 + bulk
    totals = [row["figures"]["total_ms"] for row in shapes.values()]
    assert totals == sorted(totals, reverse=True)
    return shapes

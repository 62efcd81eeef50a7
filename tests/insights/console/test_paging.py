import pytest

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    "typed",
    [
        {"sort": "{city: 1}"},
        {"pipeline": "[{$sort: {city: -1}}, {$project: {city: 0}}]"},
        {"pipeline": "[{$group: {_id: '$total', n: {$sum: 1}}}, {$sort: {n: -1}}]"},
        {"pipeline": "[{$group: {_id: '$total'}}]"},
        {"pipeline": "[{$sortByCount: '$total'}]"},
    ],
)
def test_documents_that_tie_appear_on_one_page_each(ask, orders, typed):
    pages = [ask(offset=offset, page_size=5, **typed).json()["documents"] for offset in range(0, 45, 5)]
    assert len({document["_id"] for page in pages for document in page}) == 45


def test_a_sort_keeps_the_index_that_serves_it(ask, orders):
    orders.create_index("city")
    assert len(ask(sort="{city: -1}").json()["documents"]) == 45
    uses = {row["name"]: row["accesses"]["ops"] for row in orders.aggregate([{"$indexStats": {}}])}
    assert uses["city_1"] == 1

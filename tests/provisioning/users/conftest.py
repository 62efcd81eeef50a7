import pytest

from tests.support.database_users import Users


@pytest.fixture
def users(api_as, member, live_database):
    live_database.users.all().delete()
    return Users(api_as(member), live_database)

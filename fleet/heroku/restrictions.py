"""Keeps whoever came from Heroku to their database, and away from what Heroku bills.

Pages are all that they have: the REST API takes only tokens, and the page that makes those is closed.
"""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

# In the session. Templates read it too.
MARK = "from_heroku"

ACCOUNT = "You came from Heroku, which decides who may use this database. There is no account to manage here."
ONE_DATABASE = "An add-on is one database. For another, create another add-on at Heroku."
PLAN = "Heroku bills this database, so its plan is changed there: heroku addons:upgrade."
COST = "Heroku bills this database, and its invoice has the cost."
CLOSED = {
    "provisioning:new_database": ONE_DATABASE,
    "provisioning:demo": ONE_DATABASE,
    "provisioning:copy_in": ONE_DATABASE,
    "provisioning:migrate": ONE_DATABASE,
    "provisioning:migrate_from": ONE_DATABASE,
    "provisioning:clone": ONE_DATABASE,
    "provisioning:restore": f"A restore makes a new database. {ONE_DATABASE} Or download the backup.",
    "provisioning:delete": "This database is deleted by removing the add-on: heroku addons:destroy.",
    "provisioning:lifetime": "This database is deleted by removing the add-on: heroku addons:destroy.",
    "provisioning:pause_database": "Heroku bills this database for as long as the add-on exists.",
    "provisioning:change_plan": PLAN,
    "provisioning:convert": PLAN,
    "provisioning:add_shard": "Heroku cannot bill an added shard. Ask the operators for one.",
    "fleet:autoscaling": PLAN,
    "fleet:usage": COST,
    "fleet:team_usage": COST,
}
OPEN_ACCOUNT_PAGES = {"accounts:activity", "account_login", "account_logout"}


class RestrictionsMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, view: Callable[..., HttpResponse], *_: Any) -> None:
        assert request.resolver_match
        name = request.resolver_match.view_name
        is_of_accounts = name.startswith(("accounts:", "account_", "mfa_")) and name not in OPEN_ACCOUNT_PAGES
        if (cause := ACCOUNT if is_of_accounts else CLOSED.get(name)) and request.session.get(MARK):
            raise PermissionDenied(cause)

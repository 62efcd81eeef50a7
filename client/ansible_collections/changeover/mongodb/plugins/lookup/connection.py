from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from changeover_client import ChangeoverError, Client, find_database

DOCUMENTATION = """
name: connection
short_description: A database's connection string
description:
  - The string holds a password, so set C(no_log) on the task that uses it.
  - It is a lookup, since Ansible logs whatever a module returns.
requirements: [changeover-client]
options:
  _terms: {description: Databases' names or ids., required: true}
  user: {description: By default the oldest user that can write., type: str}
  srv: {description: Give the C(mongodb+srv://) string., type: bool, default: false}
  api_url: {description: Changeover's address., type: str, required: true, env: [{name: CHANGEOVER_URL}]}
  api_token: {description: An API token., type: str, required: true, env: [{name: CHANGEOVER_TOKEN}]}
  team: {description: A team's name or id., type: str, env: [{name: CHANGEOVER_TEAM}]}
"""

EXAMPLES = """
- name: The application has its string
  ansible.builtin.copy:
    dest: /etc/shop/mongodb-uri
    content: "{{ lookup('changeover.mongodb.connection', 'shop') }}"
    mode: "0600"
  no_log: true
"""

RETURN = """
_raw: {description: One string for each database., type: list, elements: str}
"""


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **options: Any) -> list[str]:
        self.set_options(var_options=variables, direct=options)
        try:
            client = Client(self.get_option("api_url"), self.get_option("api_token"))
            return [self._string(client, str(term)) for term in terms]
        except ChangeoverError as error:
            raise AnsibleLookupError(error.detail) from None

    def _string(self, client: Client, name: str) -> str:
        database, user = find_database(client, name, self.get_option("team"))["id"], self.get_option("user")
        found = client.connection(database) if user is None else client.user_connection(database, user)
        if not (uri := found["srv_uri" if self.get_option("srv") else "uri"]):
            raise AnsibleLookupError(f"{name} has no mongodb+srv:// string.")
        return uri

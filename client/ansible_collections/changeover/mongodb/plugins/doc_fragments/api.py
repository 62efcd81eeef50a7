class ModuleDocFragment:
    DOCUMENTATION = """
requirements: [changeover-client]
attributes:
  check_mode: {support: full, description: Says what would change.}
  diff_mode: {support: full, description: "Shows what changes, without secrets."}
options:
  api_url:
    description: Changeover's address. By default E(CHANGEOVER_URL).
    type: str
    required: true
  api_token:
    description: An API token. By default E(CHANGEOVER_TOKEN).
    type: str
    required: true
  team:
    description: A team's name or id. By default E(CHANGEOVER_TEAM), or the token's only team.
    type: str
  timeout:
    description: Seconds to wait for each operation. Without it, the task waits as long as the operation runs.
    type: int
"""

from controlplane.settings.base import env

AUTH_USER_MODEL = "accounts.User"
KNOX_TOKEN_MODEL = "accounts.ApiToken"
# Knox's migrations would make a table for the model that ours replaces.
MIGRATION_MODULES = {"knox": None}
OPEN_SIGNUP = env.bool("CHANGEOVER_OPEN_SIGNUP", False)

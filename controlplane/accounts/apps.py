from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "controlplane.accounts"
    label = "accounts"

    def ready(self) -> None:
        # They listen to signals.
        from controlplane.accounts import adapter, record  # noqa: F401
        from controlplane.accounts.services import suspended, two_factor  # noqa: F401

from django.apps import AppConfig


class ControlPlaneConfig(AppConfig):
    name = "controlplane"

    def ready(self) -> None:
        from controlplane import keepalives, write_queue  # noqa: F401 (they listen to signals)

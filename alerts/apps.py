from django.apps import AppConfig
from django.db.models.signals import post_save


class AlertsConfig(AppConfig):
    name = "alerts"

    def ready(self) -> None:
        from alerts import endings, metrics
        from controlplane.accounts.models import Event
        from insights import prometheus

        prometheus.register(metrics.collect)
        post_save.connect(endings.after_event, Event)

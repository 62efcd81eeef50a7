from django.apps import AppConfig


class AlertsConfig(AppConfig):
    name = "alerts"

    def ready(self) -> None:
        from alerts import metrics
        from insights import prometheus

        prometheus.register(metrics.collect)

from django.apps import AppConfig


class InsightsConfig(AppConfig):
    name = "insights"

    def ready(self) -> None:
        from insights import metrics, prometheus
        from insights.console import history  # noqa: F401  It listens for deletes.
        from insights.indexes import usage  # noqa: F401  It listens for restarts.
        from insights.rehearsal import loans
        from provisioning.runtime import signals

        signals.backup_begins.connect(loans.before_backup)
        prometheus.register(metrics.of_fleet)
        prometheus.register(metrics.of_control_plane)

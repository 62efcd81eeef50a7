from django.apps import AppConfig


class FleetConfig(AppConfig):
    name = "fleet"

    def ready(self) -> None:
        from alerts.rules.catalogue import Kind
        from alerts.troubles import SOURCES
        from fleet.troubles import halted_campaigns

        SOURCES[Kind.CAMPAIGN_HALTED] = halted_campaigns

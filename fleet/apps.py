from django.apps import AppConfig
from django.db.models.signals import post_save


class FleetConfig(AppConfig):
    name = "fleet"

    def ready(self) -> None:
        from alerts.rules.catalogue import Kind
        from alerts.troubles import SOURCES
        from controlplane.accounts.models import Event
        from fleet.heroku.nudging import after_event
        from fleet.troubles import halted_campaigns, heroku_behind

        SOURCES[Kind.CAMPAIGN_HALTED] = halted_campaigns
        SOURCES[Kind.HEROKU_BEHIND] = heroku_behind
        post_save.connect(after_event, Event)

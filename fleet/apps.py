from django.apps import AppConfig
from django.db.models.signals import post_save


class FleetConfig(AppConfig):
    name = "fleet"

    def ready(self) -> None:
        from alerts.rules.catalogue import Kind
        from alerts.sources import SOURCES
        from controlplane.accounts.models import Event
        from fleet.alert_sources import halted_campaigns, heroku_behind
        from fleet.campaigns import triggers
        from fleet.heroku import triggers as heroku_triggers

        SOURCES[Kind.CAMPAIGN_HALTED] = halted_campaigns
        SOURCES[Kind.HEROKU_BEHIND] = heroku_behind
        post_save.connect(heroku_triggers.after_event, Event)
        post_save.connect(triggers.after_event, Event)

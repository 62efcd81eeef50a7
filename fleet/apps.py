from django.apps import AppConfig
from django.db.models.signals import post_save


class FleetConfig(AppConfig):
    name = "fleet"

    def ready(self) -> None:
        from alerts.rules.catalogue import Kind
        from alerts.troubles import SOURCES
        from controlplane.accounts.models import Event
        from fleet.campaigns import waking
        from fleet.heroku import nudging
        from fleet.troubles import halted_campaigns, heroku_behind

        SOURCES[Kind.CAMPAIGN_HALTED] = halted_campaigns
        SOURCES[Kind.HEROKU_BEHIND] = heroku_behind
        post_save.connect(nudging.after_event, Event)
        post_save.connect(waking.after_event, Event)

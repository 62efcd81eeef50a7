from django.apps import AppConfig
from django.db.models.signals import post_save


class FleetConfig(AppConfig):
    name = "fleet"

    def ready(self) -> None:
        from alerts.rules.catalogue import Kind
        from alerts.sources import SOURCES
        from controlplane.accounts.models import Event
        from fleet import alert_sources
        from fleet.campaigns import triggers
        from fleet.heroku import triggers as heroku_triggers
        from fleet.watches import triggers as watch_triggers
        from provisioning.runtime import signals

        SOURCES[Kind.CAMPAIGN_HALTED] = alert_sources.halted_campaigns
        SOURCES[Kind.HEROKU_BEHIND] = alert_sources.heroku_behind
        SOURCES[Kind.PATCH_AVAILABLE] = alert_sources.new_patches
        SOURCES[Kind.VERSION_REGRESSED] = alert_sources.regressions
        SOURCES[Kind.VERSION_CRASHED] = alert_sources.crashes
        post_save.connect(heroku_triggers.after_event, Event)
        post_save.connect(triggers.after_event, Event)
        post_save.connect(watch_triggers.after_event, Event)
        signals.roll_begins.connect(watch_triggers.before_first_move)
        signals.member_crashed.connect(watch_triggers.after_crash)

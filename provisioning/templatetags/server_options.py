from typing import Any

from django import template

from controlplane.refusals import Refusal
from provisioning.domain.allowed_options import shown
from provisioning.models import Database
from provisioning.options import services as options
from provisioning.options.forms import OptionsForm

register = template.Library()
register.filter("option_value", shown)


@register.simple_tag
def server_options(database: Database) -> dict[str, Any]:
    try:
        settings = options.settings_of(database)
    except Refusal as refusal:
        return {"refusal": refusal}
    changed = [setting for setting in settings if (setting.value, setting.operators_value) != (None, None)]
    return {"form": OptionsForm(None, settings), "changed": changed}

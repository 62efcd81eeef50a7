"""The forms for server options. They only collect text, which the services validate."""

from typing import Any

from django import forms

from provisioning.domain.allowed_options import Kind, shown
from provisioning.options.services import Setting
from provisioning.web.forms import AS_TYPED

# The range of a BigIntegerField.
WIDEST: dict[str, Any] = {"min_value": -(2**63), "max_value": 2**63 - 1}


class OptionsForm(forms.Form):
    """A database's server options. A blank field means the server's default."""

    def __init__(self, data: Any, settings: list[Setting]) -> None:
        super().__init__(data, auto_id="option-%s")
        self.settings = settings
        for setting in settings:
            self.fields[setting.name] = forms.CharField(
                label=setting.title,
                required=False,
                max_length=100,
                initial=_as_text(setting.value),
                widget=_widget(setting),
                help_text=_help(setting),
            )

    @property
    def given(self) -> dict[str, str]:
        """Returns only the submitted fields: a stale page has none for an option that was allowed since."""
        return {name: text for name, text in self.cleaned_data.items() if name in self.data}

    @property
    def rows(self) -> list[tuple[Setting, forms.BoundField]]:
        return [(setting, self[setting.name]) for setting in self.settings]


def _as_text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _widget(setting: Setting) -> forms.Widget:
    allowed = setting.allowed
    default = f"Default ({allowed.default})" if allowed and allowed.default else "Default"
    if setting.operators_value is not None:
        default = f"Set by an operator: {shown(setting.operators_value)}"
    values: list[Any] = []
    if allowed and setting.is_open:
        if allowed.kind == Kind.INTEGER:
            return forms.TextInput(AS_TYPED | {"placeholder": default})
        values = allowed.words or [True, False]
    values = [*values, *([] if setting.value in (None, *values) else [setting.value])]
    labels = [shown(value).capitalize() if isinstance(value, bool) else shown(value) for value in values]
    return forms.Select(choices=[("", default), *zip(map(_as_text, values), labels, strict=True)])


def _help(setting: Setting) -> str:
    if not setting.allowed:
        return (
            "Operators no longer allow this option on this version. "
            "It keeps its value until you choose the default."
        )
    bounds = setting.allowed.bounds
    limits = f" From {bounds.minimum:,} to {bounds.maximum:,}." if bounds.kind == Kind.INTEGER else ""
    return setting.allowed.description + limits


class ListField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return super().clean(value).replace(",", " ").split()


class AllowedOptionForm(forms.Form):
    title = forms.CharField(max_length=80)
    description = forms.CharField(max_length=400, required=False, widget=forms.Textarea({"rows": "3"}))
    versions = ListField(
        max_length=1000, required=False, help_text="Series and releases, such as: 7.0.34, 8.0, 8.3"
    )
    kind = forms.ChoiceField(
        label="Values",
        choices=[
            (Kind.BOOLEAN, "On or off"),
            (Kind.INTEGER, "A number"),
            (Kind.WORD, "One of a list of words"),
        ],
    )
    minimum = forms.IntegerField(required=False, help_text="Only if the value is a number.", **WIDEST)
    maximum = forms.IntegerField(required=False, help_text="Only if the value is a number.", **WIDEST)
    words = ListField(
        max_length=1000, required=False, help_text="Only for a list of words. Separate them with commas."
    )
    default = forms.CharField(
        max_length=40, required=False, help_text="MongoDB's default. It is only displayed."
    )
    is_live = forms.BooleanField(label="It can be set without a restart", required=False)


class NewAllowedOptionForm(AllowedOptionForm):
    field_order = ["name"]
    name = forms.CharField(
        max_length=120,
        widget=forms.TextInput(AS_TYPED),
        help_text="As in mongod's configuration, such as setParameter.ttlMonitorSleepSecs.",
    )

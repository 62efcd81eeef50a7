"""Database forms. Versions and plans are plain text here: the services validate them."""

from collections.abc import Sequence
from typing import Any

from django import forms

from controlplane.accounts.models import Team
from controlplane.refusals import Refusal
from controlplane.text import bare, one_line
from controlplane.times.forms import DurationField
from provisioning.domain.lifecycle import is_end_of_life
from provisioning.domain.route import route
from provisioning.domain.text import listed
from provisioning.domain.versions import Series
from provisioning.models import Channel, Database, Deployment, Plan, Topology, Version, catalogue

AS_TYPED = {"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}
LIFETIMES = ("1 hour", "8 hours", "1 day", "7 days", "30 days", "never")


class SecretTextarea(forms.Textarea):
    """A textarea that is always rendered empty, so that no page holds a password or a key."""

    def format_value(self, value: Any) -> None:
        return None


def _label(version: Version, *notes: str) -> str:
    traits = [version.channel, *notes, "has a warning" if version.warning else ""]
    traits.append("end of life" if is_end_of_life(version.version) else "")
    return f"{version} ({', '.join(filter(None, traits))})"


class NewDatabaseForm(forms.Form):
    name = forms.CharField(
        help_text="Up to 64 characters, and unique in the team.", widget=forms.TextInput(AS_TYPED)
    )
    team = forms.UUIDField(widget=forms.Select, error_messages={"required": "Choose a team."})
    plan = forms.CharField(error_messages={"required": "Choose a plan."})
    version = forms.CharField(
        required=False,
        widget=forms.Select,
        help_text="You can change the version later on the Admin page. "
        "A sandbox changes version by being cloned.",
    )

    def __init__(self, data: Any, teams: Sequence[Team]) -> None:
        self.plans, self.versions = list(Plan.objects.all()), list(catalogue.selectable_versions().reverse())
        initial = {
            "plan": next((plan.slug for plan in self.plans if plan.topology == Topology.REPLICA_SET), ""),
            "version": next((version.version for version in self.versions if version.is_default), ""),
        }
        super().__init__(data, initial=initial)
        self.fields["version"].widget.choices = [
            (version.version, _label(version, "default" if version.is_default else ""))
            for version in self.versions
        ]
        if len(teams) > 1:
            self.fields["team"].widget.choices = [("", "Choose a team"), *((t.pk, t.name) for t in teams)]
        else:
            del self.fields["team"]


class CreateDatabaseForm(NewDatabaseForm):
    expires_in_minutes = DurationField(
        "minutes",
        label="Delete automatically after",
        placeholder="never",
        suggestions=LIFETIMES,
        may_be_never=True,
        needs_unit=True,
        required=False,
    )


class LifetimeForm(forms.Form):
    expires_in_minutes = DurationField(
        "minutes",
        label="Delete automatically after",
        placeholder="7 days, or never",
        suggestions=LIFETIMES,
        may_be_never=True,
        needs_unit=True,
    )


class VersionForm(forms.Form):
    version = forms.CharField(widget=forms.Select, error_messages={"required": "Choose a version."})

    def __init__(self, data: Any, deployment: Deployment) -> None:
        super().__init__(data)
        self.versions = list(catalogue.selectable_versions().reverse())
        stable = [version.version for version in self.versions if version.channel == Channel.STABLE]
        self.fields["version"].widget.choices = [
            ("", "Choose a version"),
            *(
                (
                    version.version,
                    _label(version, _upgrade_note(version.version, deployment, stable)),
                )
                for version in self.versions
                if version.version != deployment.version
            ),
        ]


def _upgrade_note(target: str, deployment: Deployment, stable: Sequence[str]) -> str:
    try:
        hops = route(deployment.version, deployment.fcv or str(Series.of(deployment.version)), target, stable)
    except Refusal as refusal:
        return "downgrade not possible" if refusal.code == "no_way_back" else "no upgrade path"
    between = [str(Series.of(hop.version)) for hop in hops[:-1]]
    return f"via {listed(between)}" if between else ""


class NameConfirmationForm(forms.Form):
    name = forms.CharField(label="Type the database's name to confirm", widget=forms.TextInput(AS_TYPED))

    def __init__(self, data: Any, database: Database, participle: str = "deleted") -> None:
        super().__init__(data)
        self.database, self.participle = database, participle

    def clean_name(self) -> str:
        typed = one_line(self.cleaned_data["name"])
        if self.database.name not in (typed, bare(typed)):
            raise forms.ValidationError(
                f"That is not its name, so nothing was {self.participle}. Type {self.database}."
            )
        return typed


class SiblingForm(forms.Form):
    name = forms.CharField(label="Name of the new database", widget=forms.TextInput(AS_TYPED))
    plan = forms.CharField(widget=forms.Select)
    keep_users = forms.BooleanField(label="Keep the users and their passwords", required=False)

    def __init__(self, data: Any, source: Database, suffix: str, **initial: Any) -> None:
        name = source.name if source.deleted_at else f"{source.name[:50]}-{suffix}"
        super().__init__(data, initial={"name": name, "plan": source.plan and source.plan.slug} | initial)
        self.fields["plan"].widget.choices = Plan.objects.values_list("slug", "name")
        if source.deleted_at:
            del self.fields["keep_users"]


class CloneForm(SiblingForm):
    version = forms.CharField(widget=forms.Select, required=False)

    def __init__(self, data: Any, source: Database) -> None:
        super().__init__(data, source, "clone", version="")
        if source.over_quota_since:  # It would not fit in another sandbox.
            self.initial["plan"] = Plan.objects.filter(sandboxes=0).values_list("slug", flat=True).first()
        others = catalogue.selectable_versions().exclude(version=source.deployment.version).reverse()
        self.fields["version"].widget.choices = [
            ("", f"{source.deployment.version} (the same)"),
            *((version.version, f"{version} ({version.channel})") for version in others),
        ]

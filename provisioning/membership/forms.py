"""The Members page's forms. Each turns its input into a `ChangeRequest`, which the services check."""

from typing import Any

from django import forms

from controlplane.times.forms import DurationField
from provisioning.domain.amounts import MEGABYTES, amount
from provisioning.domain.layout import MAX_DELAY_SECONDS, MAX_PRIORITY
from provisioning.membership import services
from provisioning.models import Deployment, Member
from provisioning.web.forms import AS_TYPED

KINDS: dict[str, tuple[str, dict[str, Any]]] = {
    "data": ("Data member: can be primary", {}),
    "reader": ("Read replica: no vote", {"votes": 0}),
    "hidden": ("Hidden: votes, serves no reads", {"hidden": True}),
    "delayed": ("Delayed: hidden, stays behind", {"hidden": True, "votes": 0}),
    "arbiter": ("Arbiter: votes, holds no data", {"arbiterOnly": True}),
}
LAYOUTS: dict[str, tuple[str, list[dict[str, Any]]]] = {
    "three": ("Three data members (recommended)", [{}] * 3),
    "five": ("Five data members", [{}] * 5),
    "arbiter": ("Two data members and an arbiter", [{}, {}, {"arbiterOnly": True}]),
}


class DelayField(DurationField):
    def __init__(self, help_text: str) -> None:
        super().__init__("seconds", max_value=MAX_DELAY_SECONDS, required=False, help_text=help_text)

    def clean(self, value: Any) -> float:
        return super().clean(value) or 0


class MembershipForm(forms.Form):
    def __init__(self, data: Any, deployment: Deployment, member: Member | None = None) -> None:
        super().__init__(data)
        self.deployment, self.member = deployment, member

    @property
    def number(self) -> int:
        assert self.member
        return self.member.number

    def change(self) -> services.ChangeRequest:
        raise NotImplementedError


class ConvertForm(MembershipForm):
    layout = forms.ChoiceField(choices=[(name, label) for name, (label, _) in LAYOUTS.items()])

    @property
    def chosen_layout(self) -> str:
        return LAYOUTS[self.cleaned_data["layout"]][0]

    def change(self) -> services.ChangeRequest:
        return services.conversion(self.deployment, LAYOUTS[self.cleaned_data["layout"]][1])


class AddForm(MembershipForm):
    kind = forms.ChoiceField(choices=[(name, label) for name, (label, _) in KINDS.items()])
    delay = DelayField("Only for a delayed member, such as 1 h.")

    def clean(self) -> None:
        kind, delay = self.cleaned_data.get("kind"), self.cleaned_data.get("delay")
        if kind == "delayed" and delay == 0:
            self.add_error("delay", "Enter the member's delay, such as 1 h.")
        elif kind != "delayed" and delay:
            self.add_error(
                "delay", "Only a delayed member has a delay. Choose that kind, or leave this empty."
            )

    def change(self) -> services.ChangeRequest:
        fields = KINDS[self.cleaned_data["kind"]][1] | {"secondaryDelaySecs": self.cleaned_data["delay"]}
        return services.addition(self.deployment, fields)


class ChangeForm(MembershipForm):
    priority = forms.FloatField(
        min_value=0,
        max_value=MAX_PRIORITY,
        help_text="The member with the highest priority becomes primary. A member with 0 never does.",
    )
    votes = forms.BooleanField(required=False, label="It votes")
    hidden = forms.BooleanField(required=False, label="It is hidden from applications")
    delay = DelayField("In seconds, or with a unit, such as 1 h. A delayed member has no vote.")

    def __init__(self, data: Any, deployment: Deployment, member: Member) -> None:
        super().__init__(data, deployment, member)
        self.conf = conf = member.conf
        self.initial = {
            "priority": f"{conf.priority:.15g}",
            "votes": bool(conf.votes),
            "hidden": conf.hidden,
            "delay": conf.delay,
        }

    def change(self) -> services.ChangeRequest:
        """Returns a change of only the edited fields, so that ticking "hidden" also resets the priority."""
        given, present = self.cleaned_data, self.conf.to_mongo()
        fields = {
            "priority": given["priority"],
            "votes": int(given["votes"]),
            "hidden": given["hidden"],
            "secondaryDelaySecs": given["delay"],
        }
        edited = {name: value for name, value in fields.items() if value != present[name]}
        return services.alteration(self.deployment, self.number, edited)


class RemoveForm(MembershipForm):
    def change(self) -> services.ChangeRequest:
        return services.removal(self.deployment, self.number)


class ResyncForm(MembershipForm):
    def change(self) -> services.ChangeRequest:
        return services.resync(self.deployment, self.number)


class OplogForm(MembershipForm):
    size_mb = forms.CharField(
        label="New size", help_text="In MB, or with a unit, such as 4 GB.", widget=forms.TextInput(AS_TYPED)
    )

    def clean_size_mb(self) -> int:
        if (size := amount(self.cleaned_data["size_mb"], MEGABYTES)) is None:
            raise forms.ValidationError("Give a size such as 2048, 2,048 MB or 2 GB.")
        return size

    def change(self) -> services.ChangeRequest:
        return services.oplog_resize(self.deployment, self.cleaned_data["size_mb"])

from typing import Any

from django import forms
from django.http import HttpRequest

from insights.console.formats import Format
from insights.console.queries import MAX_COUNT

_CARRIED = "query-"


def carried_query(request: HttpRequest) -> dict[str, str]:
    """Return the query that the editor or Delete came from. Forms carry it, since a URL may be too short."""
    posted = request.POST.dict()
    return {name.removeprefix(_CARRIED): posted[name] for name in posted if name.startswith(_CARRIED)}


def _code(rows: int, placeholder: str = "", required: bool = False, **options: Any) -> forms.CharField:
    """Return a field for code, unstripped so that a mistake's line and column are those on the screen."""
    plain = {"spellcheck": "false", "autocapitalize": "off", "autocorrect": "off", "class": "code"}
    widget = forms.Textarea(plain | {"rows": rows, "placeholder": placeholder})
    return forms.CharField(required=required, strip=False, widget=widget, **options)


def _count(**options: Any) -> forms.IntegerField:
    return forms.IntegerField(required=False, min_value=0, max_value=MAX_COUNT, **options)


def _collection(**options: Any) -> forms.CharField:
    widget = forms.TextInput({"list": "collection-names", "autocapitalize": "off", "autocomplete": "off"})
    return forms.CharField(strip=False, max_length=255, widget=widget, **options)


class FindForm(forms.Form):
    collection = _collection(required=False)
    filter = _code(2, '{status: "paid"}', help_text="As in the shell. A whole db.orders.find(…) works too.")
    projection = _code(1, "{total: 1}")
    sort = _code(1, "{created: -1}")
    skip = _count()
    limit = _count()
    offset = _count()


class PipelineForm(forms.Form):
    collection = _collection(required=False)
    pipeline = _code(7, '[{$match: {status: "paid"}}, {$group: {_id: "$city", n: {$sum: 1}}}]')
    offset = _count()


class ExportForm(forms.Form):
    export = forms.TypedChoiceField(choices=[(kind.value, kind.value) for kind in Format], coerce=Format)
    columns = forms.CharField(
        required=False,
        label="Columns of the CSV",
        help_text="Such as _id, total, address.city. Leave it empty for all fields.",
        widget=forms.TextInput({"autocapitalize": "off", "spellcheck": "false"}),
    )


class NewDocumentForm(forms.Form):
    collection = _collection(help_text="A collection that does not exist is created.")
    document = _code(14, required=True)


class AddressForm(forms.Form):
    collection = forms.CharField(strip=False, max_length=255, widget=forms.HiddenInput)
    id = forms.CharField(widget=forms.HiddenInput)
    version = forms.CharField(required=False, widget=forms.HiddenInput)


class EditForm(AddressForm):
    document = _code(
        18,
        required=True,
        help_text='5 is an int and 5.0 a double. Other types are named, as in NumberLong("5").',
    )

import pytest

from controlplane.refusals import Refusal
from provisioning.catalogue.version_edits import add_version, edit_version
from provisioning.catalogue.versions import release_of, resolve
from provisioning.drivers.programs import Release
from provisioning.models.catalogue import Version, selectable_versions

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "typed",
    [
        None,
        "",
        " \u00a0",
        "8.0",
        "v8.0.23",
        " 8.0.23 ",
        "MongoDB 8.0",
        '"8.0.23"',
        "8.0.x",
        "8.0.23\u200b\r\n",
    ],
)
def test_a_version_is_understood_as_people_type_it(typed):
    assert resolve(typed).version == "8.0.23"


def test_a_series_means_its_newest_stable_release(operator):
    add_version(operator, "8.0.9")
    add_version(operator, "8.0.100")
    add_version(operator, "8.0.101-rc0")
    add_version(operator, "8.0.102", channel="withdrawn")
    assert resolve("8.0").version == "8.0.100"
    assert resolve("8.0.101-rc0").channel == "experimental"


@pytest.mark.parametrize("typed", ["8.0.99", "8.0.2", "9.0", "8", "latest", "\0x", "8" * 100_000])
def test_an_unknown_version_is_refused_with_what_exists(typed):
    with pytest.raises(Refusal, match=r"Choose from 6.0.12, 6.0.16, 7.0.34, 8.0.23, 8.3.7\.$") as refused:
        resolve(typed)
    assert (refused.value.code, refused.value.field) == ("unknown_version", "version")
    assert len(str(refused.value)) < 200


def test_a_withdrawn_version_is_refused_with_the_reason_but_can_still_be_installed(operator):
    edit_version(operator, "7.0.34", channel="withdrawn", warning="It loses writes.")
    with pytest.raises(Refusal, match=r"7.0.34 is withdrawn: It loses writes\. Choose from"):
        resolve("7.0.34")
    assert Version.objects.get(version="7.0.34") not in selectable_versions()
    assert release_of("7.0.34") == Release("7.0.34")

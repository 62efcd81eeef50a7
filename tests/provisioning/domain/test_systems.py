import pytest

from provisioning.domain.systems import of_build, of_host


@pytest.mark.parametrize(
    ("name", "release", "fitting", "other"),
    [
        ("debian", "12", "debian12", "debian11"),
        ("debian", "13", "debian13", "debian12"),
        ("ubuntu", "24.04", "ubuntu2404", "ubuntu2204"),
        ("rhel", "8.10", "rhel80", "rhel90"),
        ("ol", "8.9", "rhel8", "rhel70"),
        ("rocky", "9.4", "rhel93", "rhel8"),
        ("almalinux", "10.0", "rhel10", "rhel90"),
        ("amzn", "2023", "amazon2023", "amazon2"),
        ("sles", "15.6", "suse15", "suse12"),
    ],
)
def test_a_host_fits_the_builds_of_its_release_and_architecture(name, release, fitting, other):
    system = of_host({"ID": name, "VERSION_ID": release}, "aarch64")
    assert system == of_build(fitting, "aarch64") == of_build(fitting, "arm64")
    assert system not in (of_build(other, "aarch64"), of_build(fitting, "x86_64"))


def test_a_derivative_of_ubuntu_fits_its_base_and_others_keep_their_own_names():
    mint = {"ID": "linuxmint", "VERSION_ID": "21.3", "UBUNTU_CODENAME": "jammy"}
    assert of_host(mint, "x86_64") == "ubuntu2204-x86_64"
    assert of_host({"ID": "arch"}, "x86_64") == "arch-x86_64"

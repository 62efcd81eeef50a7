"""Where customers may copy from."""

import os
from ipaddress import ip_network

from controlplane.refusals import Refusal
from controlplane.text import bare


def networks(name: str) -> list[str]:
    entries = bare(os.environ.get(name, "")).replace(",", " ").split()
    try:
        return [str(ip_network(entry)) for entry in entries]
    except ValueError as error:
        form = "a list of networks, written like 10.1.0.0/16,fd00::/8"
        raise Refusal("invalid_setting", f"{name} must be {form}, but {error}.") from None


COPY_ALLOWED_NETWORKS = networks("CHANGEOVER_COPY_ALLOWED_NETWORKS")

from collections.abc import Mapping
from itertools import count
from uuid import UUID

from django.db import transaction

from provisioning.domain.layout import MemberConfig
from provisioning.models import Deployment


@transaction.atomic
def set_members(deployment_id: UUID, confs: Mapping[str, MemberConfig]) -> None:
    """Make a watched deployment's members match its configuration."""
    deployment = Deployment.objects.select_for_update(no_key=True).get(pk=deployment_id, managed=False)
    members = {member.address: member for member in deployment.members.all()}
    numbers = count(max((member.number for member in members.values()), default=-1) + 1)
    deployment.members.exclude(address__in=confs).delete()
    for address, conf in confs.items():
        if address not in members:
            deployment.members.create(number=next(numbers), address=address, config=conf.to_mongo())
        elif members[address].conf != conf:
            deployment.members.filter(address=address).update(config=conf.to_mongo())

"""Django and Celery settings. docs/settings.md lists what the environment can change."""

from controlplane.settings.accounts import *  # noqa: F403
from controlplane.settings.alerts import *  # noqa: F403
from controlplane.settings.api import *  # noqa: F403
from controlplane.settings.backups import *  # noqa: F403
from controlplane.settings.base import *  # noqa: F403
from controlplane.settings.campaigns import *  # noqa: F403
from controlplane.settings.copies import *  # noqa: F403
from controlplane.settings.dns import *  # noqa: F403
from controlplane.settings.heroku import *  # noqa: F403
from controlplane.settings.https import *  # noqa: F403
from controlplane.settings.mail import *  # noqa: F403
from controlplane.settings.monitoring import *  # noqa: F403
from controlplane.settings.operations import *  # noqa: F403
from controlplane.settings.releases import *  # noqa: F403
from controlplane.settings.single_sign_on import *  # noqa: F403
from controlplane.settings.sql import *  # noqa: F403
from controlplane.settings.tasks import *  # noqa: F403
from controlplane.settings.web import *  # noqa: F403

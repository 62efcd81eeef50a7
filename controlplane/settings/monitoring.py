from controlplane.settings.base import env

SAMPLE_SECONDS = env.float("CHANGEOVER_SAMPLE_SECONDS", 10)

from controlplane.settings.monitoring import SAMPLE_SECONDS

EVALUATE_SECONDS = min(SAMPLE_SECONDS, 3)

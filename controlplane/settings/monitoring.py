from controlplane.settings.numbers import number

SAMPLE_SECONDS = number("CHANGEOVER_SAMPLE_SECONDS", 10, minimum=0.1)
# A sample older than this says nothing about the present: monitoring is blind.
SAMPLE_STALE_SECONDS = 3 * SAMPLE_SECONDS + 15
# Sizes, and what else changes slowly.
SURVEY_SECONDS = 6 * SAMPLE_SECONDS
# What one member's log and its archives may take on disk.
LOG_MB = number("CHANGEOVER_LOG_MB", 50, minimum=10)
# A week, so that a weekly job gets its turn.
UNUSED_INDEX_SECONDS = number("CHANGEOVER_UNUSED_INDEX_SECONDS", 604800, minimum=0)

from celery import shared_task


@shared_task
def sample_fleet() -> None:
    """The sampler follows in the next commit."""


@shared_task
def tidy_samples() -> None:
    """The roll-up follows in the next commit."""

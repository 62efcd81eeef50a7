from celery import shared_task


@shared_task
def evaluate() -> None:
    """Scheduled by beat."""

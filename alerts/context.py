from django.http import HttpRequest


def alert_count(request: HttpRequest) -> dict[str, object]:
    return {}

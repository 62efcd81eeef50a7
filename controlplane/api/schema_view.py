from functools import cache
from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.settings import spectacular_settings
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularAPIView
from rest_framework.request import Request


@cache
def _schema() -> dict[str, Any]:
    """Builds the OpenAPI schema once: that takes a second of a core, and needs no login."""
    return SchemaGenerator().get_schema(public=True)


@cache
def _rendered(media_type: str) -> str | bytes:
    renderer = next(kind() for kind in SchemaView.renderer_classes if kind.media_type == media_type)
    return renderer.render(_schema(), renderer_context={})


class SchemaView(SpectacularAPIView):
    @extend_schema(exclude=True)
    def get(self, request: Request, *args: Any, **kwargs: Any) -> HttpResponse:
        renderer = request.accepted_renderer
        name = f"{spectacular_settings.TITLE}.{renderer.format}"
        return HttpResponse(
            _rendered(renderer.media_type),
            content_type=f"{renderer.media_type}; charset=utf-8",
            headers={"Content-Disposition": content_disposition_header(False, name)},
        )

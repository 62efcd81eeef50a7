from functools import cache
from typing import Any

from django.http import HttpResponse
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularAPIView
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request


@cache
def _rendered(renderer: type[BaseRenderer]) -> bytes:
    """It takes a second of a core, and needs no login."""
    return renderer().render(SchemaGenerator().get_schema(public=True), renderer_context={})


class SchemaView(SpectacularAPIView):
    @extend_schema(exclude=True)
    def get(self, request: Request, *args: Any, **kwargs: Any) -> HttpResponse:
        renderer = request.accepted_renderer
        return HttpResponse(_rendered(type(renderer)), content_type=f"{renderer.media_type}; charset=utf-8")

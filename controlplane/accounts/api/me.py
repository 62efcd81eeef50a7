from typing import Any

from rest_framework.generics import RetrieveAPIView

from controlplane.accounts.api.serializers import MeSerializer


class Me(RetrieveAPIView):
    """Whose token this is, and their teams."""

    serializer_class = MeSerializer

    def get_object(self) -> Any:
        return self.request.user

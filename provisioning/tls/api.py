"""Routes for TLS, certificates and allow-lists."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from django.http import HttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.views import APIView

from controlplane.accounts.models import User
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer, require_no_fields
from provisioning.domain.clients import Client
from provisioning.hosts.api import HostRoutes
from provisioning.models import Database, Deployment, DeploymentState, Host
from provisioning.runtime import shared
from provisioning.tls import allow_lists, host_certificates, services
from provisioning.tls.downloads import ca_file_response
from provisioning.tls.rules.allow_list import MAX_ENTRIES
from provisioning.web.api_actions import start, starts_work, validated
from provisioning.web.deployment_routes import DeploymentRoutes
from provisioning.web.requests import TlsModeField

ACCEPT_HELP = "Go ahead even if applications that use it now would be shut out."


class CertificateSerializer(serializers.Serializer):
    name = serializers.CharField(help_text="The address at which members present the certificate.")
    source = serializers.CharField(help_text="installation or operator")  # type: ignore[assignment]
    issuer = serializers.CharField()
    is_public = serializers.BooleanField(help_text="Operating systems trust its root.")
    expires_at = serializers.DateTimeField()
    fingerprint = serializers.CharField(help_text="SHA-256")
    fault = serializers.CharField(help_text="Why MongoDB refused it.")


class TlsSerializer(serializers.Serializer):
    mode = serializers.CharField(
        help_text="off, optional or required; accepted during a change between off and optional."
    )
    needs_ca_file = serializers.BooleanField(help_text="Clients need the file from `tls/authorities/`.")
    certificates = CertificateSerializer(many=True, help_text="The certificates that its members present.")


class TlsChangeSerializer(StrictSerializer):
    mode = TlsModeField(help_text="off, optional or required")
    accept_disconnects = serializers.BooleanField(default=False, help_text=ACCEPT_HELP)


class ClientSerializer(serializers.Serializer):
    address = serializers.CharField()
    application = serializers.CharField()
    uses_tls = serializers.BooleanField(allow_null=True, help_text="Null if the log no longer says.")
    is_connected = serializers.BooleanField()
    seen_at = serializers.SerializerMethodField()

    def get_seen_at(self, client: Client) -> datetime | None:
        return datetime.fromtimestamp(client.seen_at, UTC) if client.seen_at else None


class ClientsSerializer(serializers.Serializer):
    clients = ClientSerializer(many=True)


class AllowListChangeSerializer(StrictSerializer):
    addresses = serializers.ListField(
        child=serializers.CharField(max_length=200, allow_blank=True),
        max_length=10 * MAX_ENTRIES,
        help_text=f"Up to {MAX_ENTRIES} addresses or CIDR networks. An empty list allows any address.",
    )
    accept_disconnects = serializers.BooleanField(default=False, help_text=ACCEPT_HELP)


class AllowListSerializer(serializers.Serializer):
    addresses = serializers.ListField(child=serializers.CharField())
    is_applied = serializers.BooleanField(help_text="MongoDB has confirmed it for every user.")


class NewCertificateSerializer(StrictSerializer):
    certificate = serializers.CharField(help_text="PEM: the host's certificate and its chain, in any order.")
    key = serializers.CharField(default="", allow_blank=True, help_text="PEM, unless it is in `certificate`.")


class HostCertificatesSerializer(serializers.Serializer):
    active = CertificateSerializer(allow_null=True, help_text="Null until a member has needed one.")
    staged = CertificateSerializer(
        allow_null=True, help_text="A certificate that is waiting to be activated."
    )
    refused = CertificateSerializer(
        allow_null=True, help_text="The last certificate, if MongoDB would not load it."
    )
    members_behind = serializers.IntegerField(
        help_text="The number of members that do not present the active certificate yet."
    )


class TlsViewSet(DeploymentRoutes):
    queryset = Deployment.objects.filter(managed=True).exclude(state=DeploymentState.DELETED)

    @extend_schema(responses=TlsSerializer)
    @action(detail=True, url_path="tls")
    def mode(self, request: Request, **_: Any) -> Response:
        """Show the deployment's TLS mode and its members' certificates."""
        return Response(TlsSerializer(host_certificates.of_deployment(self.get_object())).data)

    @starts_work(TlsChangeSerializer)
    @mode.mapping.post
    def change(self, request: Request, **_: Any) -> Response:
        """Change the TLS mode by a rolling restart. Refused if that would shut out an application."""
        deployment, given = self.get_object(), validated(request, TlsChangeSerializer)
        return start(request, lambda by: services.change(by, deployment, **given))

    @extend_schema(responses=ClientsSerializer)
    @action(detail=True, url_path="tls/clients")
    def clients(self, request: Request, **_: Any) -> Response:
        """List the applications that are connected or logged in recently, and whether they use TLS."""
        shared.require_may_change(self.user, deployment := self.get_object())
        return Response(ClientsSerializer({"clients": services.clients_of(deployment)}).data)


class AllowListViewSet(TeamViewSet):
    queryset = Database.objects.live().select_related("deployment")

    @extend_schema(responses=AllowListSerializer)
    @action(detail=True, url_path="allow-list")
    def allow_list(self, request: Request, **_: Any) -> Response:
        """List the addresses from which the database's users may log in."""
        return Response(AllowListSerializer(allow_lists.of(self.get_object())).data)

    @extend_schema(
        request=AllowListChangeSerializer, responses=dict.fromkeys((200, 202), AllowListSerializer)
    )
    @allow_list.mapping.put
    def replace(self, request: Request, **_: Any) -> Response:
        """Replace the allow-list. 202 means that MongoDB has not confirmed it yet; Changeover retries."""
        database, given = self.get_object(), validated(request, AllowListChangeSerializer)
        stored = allow_lists.replace(self.user, database, **given)
        return Response(AllowListSerializer(stored).data, 200 if stored.is_applied else 202)


class CertificateViewSet(HostRoutes):
    serializer_class = HostCertificatesSerializer

    @action(detail=True)
    def certificate(self, request: Request, **_: Any) -> Response:
        """Show the certificate that the host's members present. The private key is never returned."""
        return self._response(self.get_object())

    @extend_schema(request=NewCertificateSerializer)
    @certificate.mapping.put
    def install(self, request: Request, **_: Any) -> Response:
        """Install your own certificate. One from a CA that applications do not know yet is only staged."""
        host_certificates.install(
            self.user, host := self.get_object(), **validated(request, NewCertificateSerializer)
        )
        return self._response(host)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="certificate/issue")
    def issue(self, request: Request, **_: Any) -> Response:
        """Issue a new certificate from the installation's CA. It also replaces one of your own."""
        return self._act(host_certificates.issue)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="certificate/activate")
    def activate(self, request: Request, **_: Any) -> Response:
        """Activate the staged certificate, so that the host's members present it."""
        return self._act(host_certificates.activate)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="certificate/discard")
    def discard(self, request: Request, **_: Any) -> Response:
        """Discard the staged certificate."""
        return self._act(host_certificates.discard)

    def _act(self, act: Callable[[User, Host], None]) -> Response:
        host = self.get_object()
        require_no_fields(self.request)
        act(self.user, host)
        return self._response(host)

    def _response(self, host: Host) -> Response:
        return Response(HostCertificatesSerializer(host_certificates.of_host(host)).data)


class AuthoritiesView(APIView):
    @extend_schema(responses={(200, "application/x-pem-file"): OpenApiTypes.STR})
    def get(self, request: Request) -> HttpResponse:
        """Download the CA file that connection strings name. It has the CA of every member certificate."""
        return ca_file_response()


router = SimpleRouter()
router.register("deployments", TlsViewSet, basename="tls")
router.register("databases", AllowListViewSet, basename="allow-list")
router.register("hosts", CertificateViewSet, basename="certificate")
urlpatterns = [*router.urls, path("tls/authorities/", AuthoritiesView.as_view(), name="authorities")]

from tests.provisioning.drivers.conftest import standalone

__all__ = ["standalone"]

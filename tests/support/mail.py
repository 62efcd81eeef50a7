import socket
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Mailbox:
    """A real SMTP server on loopback. `stop` and `start` keep its port, and what it has received."""

    def __init__(self, **tls):
        """`ssl_context` makes it speak TLS from the first byte, and `tls_context` offers STARTTLS."""
        self._tls = tls
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.messages = []
        self._server = None

    def start(self):
        self._server = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="localhost",
            ready_timeout=30,
            # It takes any login, and needs none.
            auth_require_tls=False,
            authenticator=lambda *_: AuthResult(success=True),
            **self._tls,
        )
        self._server.start()

    def stop(self):
        if self._server:
            self._server.stop()
            self._server = None

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

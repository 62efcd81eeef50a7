import socket
import subprocess


def seal(monkeypatch, own=()):
    """This process can then start no program, and connect only to the (address, port) pairs in `own`."""
    connect, look_up = socket.socket.connect, socket.getaddrinfo

    def refuse(*_, **__):
        raise ConnectionRefusedError("Sealed.")

    def do_not_run(*_, **__):
        raise subprocess.TimeoutExpired("sealed", 0)

    monkeypatch.setattr(socket.socket, "connect", lambda it, to: connect(it, to) if to in own else refuse())
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *to, **how: look_up(*to, **how) if to[:2] in own else refuse()
    )
    for name in ("connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(subprocess.Popen, "__init__", do_not_run)

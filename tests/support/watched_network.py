"""A DNS server and a certificate, both of the test's own."""

import socketserver
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import dns.message
import dns.rcode
import dns.resolver
import dns.rrset
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@contextmanager
def local_resolver(records):
    """`records` is {(name, type): [text, ...]}. The resolver knows no other server."""

    class Answerer(socketserver.BaseRequestHandler):
        def handle(self):
            packet, channel = self.request
            response = dns.message.make_response(dns.message.from_wire(packet))
            question = response.question[0]
            if found := records.get((str(question.name), question.rdtype.name)):
                response.answer.append(dns.rrset.from_text(question.name, 60, "IN", question.rdtype, *found))
            else:
                response.set_rcode(dns.rcode.NXDOMAIN)
            channel.sendto(response.to_wire(), self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Answerer) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        resolver = dns.resolver.Resolver(configure=False)
        resolver.port, resolver.nameservers = server.server_address[1], ["127.0.0.1"]
        try:
            yield resolver
        finally:
            server.shutdown()


def write_certificate(path, host):
    """Self-signed, with its key in the same file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path

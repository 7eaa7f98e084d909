"""The certificate by which the gateway, its workers and its clients know each other.

They all hold the same certificate with its private key, and trust nothing else. So host names need
no check. Each gateway has a fresh one, which is never written to a disk.
"""

import os
import ssl
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property


@dataclass(frozen=True)
class Credentials:
    certificate: str
    key: str = field(repr=False)

    @cached_property
    def for_listening(self) -> ssl.SSLContext:
        context = self._context(ssl.PROTOCOL_TLS_SERVER)
        context.num_tickets = 0
        return context

    @cached_property
    def for_connecting(self) -> ssl.SSLContext:
        return self._context(ssl.PROTOCOL_TLS_CLIENT)

    def _context(self, protocol: int) -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=self.certificate)
        # The ssl module takes a key only from a file.
        with open(os.memfd_create("credentials"), "w") as file:
            file.write(self.certificate + self.key)
            file.flush()
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context


def create() -> Credentials:
    """The certificate is valid at any time, since the clocks of the machines may differ."""
    from cryptography import x509  # Only the gateway's own process needs this slow import.
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    serial_number = x509.random_serial_number()
    name = x509.Name.from_rfc4514_string(f"CN=cudacluster-{serial_number:x}")
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=serial_number,
        not_valid_before=datetime(1970, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(9999, 12, 31, tzinfo=UTC),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Credentials(certificate.public_bytes(pem).decode(), secret.decode())

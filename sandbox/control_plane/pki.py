"""The control plane's certificates.

They carry no key identifiers, like those of many long-lived clusters. Python 3.13's default TLS context refuses
such a chain, so whatever talks to the sandbox proves that it copes.
"""

import ssl
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sandbox.host.scratch import LOOPBACK


def write_pki(directory: Path, addresses: Sequence[str] = (LOOPBACK,)) -> None:
    """Write ca.crt, service-accounts.key, and a .crt and .key each for api-server and webhook-client."""
    authority = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)

    def certify(name: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> None:
        builder = x509.CertificateBuilder(
            issuer_name=_name("ca"),
            subject_name=_name(name),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(days=365),
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        certificate = builder.sign(authority, hashes.SHA256())
        (directory / f"{name}.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))

    def new_key(name: str) -> ec.EllipticCurvePrivateKey:
        key = ec.generate_private_key(ec.SECP256R1())
        path = directory / f"{name}.key"
        path.touch(mode=0o600)
        path.write_bytes(
            key.private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
            )
        )
        return key

    certify("ca", authority, x509.BasicConstraints(ca=True, path_length=None))
    certify(
        "api-server",
        new_key("api-server"),
        x509.SubjectAlternativeName([x509.DNSName("localhost"), *map(x509.IPAddress, map(ip_address, addresses))]),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
    )
    certify("webhook-client", new_key("webhook-client"), x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))
    new_key("service-accounts")


def trusting(ca_pem: str) -> ssl.SSLContext:
    """A client context that verifies chain and name against this CA alone, without Python 3.13's strict flag."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=ca_pem)
    return context


def _name(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"sandbox-{name}")])

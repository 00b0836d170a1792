"""A certificate with its private key, and the checks that say whether a server can use it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

_PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
_UNREADABLE = (ValueError, UnsupportedAlgorithm, x509.InvalidVersion)


class CertificateError(ValueError):
    """Unusable certificate material or settings. The message names the cause and never quotes a key."""


@dataclass(frozen=True)
class Pair:
    certificate: x509.Certificate = field(repr=False)
    key: PrivateKeyTypes = field(repr=False, compare=False)
    cert_pem: bytes = field(repr=False)
    key_pem: bytes = field(repr=False)

    @property
    def expiry(self) -> datetime:
        return self.certificate.not_valid_after_utc


def load_pair(cert_pem: bytes, key_pem: bytes) -> Pair:
    """Parse a certificate (the first of a chain) and the key that belongs to it."""
    try:
        certificate = x509.load_pem_x509_certificates(cert_pem)[0]
        public_key = certificate.public_key()
    except _UNREADABLE:
        raise CertificateError("the certificate is not a readable PEM certificate") from None
    try:
        key = serialization.load_pem_private_key(key_pem, password=None)
    except TypeError:
        raise CertificateError("the private key is encrypted; give one that needs no passphrase") from None
    except _UNREADABLE:
        raise CertificateError("the private key is not a readable PEM private key") from None
    if key.public_key() != public_key:
        raise CertificateError("the private key does not match the certificate")
    return Pair(certificate, key, cert_pem, key_pem)


def check_pair(cert_pem: bytes, key_pem: bytes, now: datetime) -> datetime:
    """Return when the pair expires, or raise `CertificateError` if it cannot be served.

    A start date in the future passes: issuers such as cert-manager do not backdate, so a fresh certificate is often
    a moment ahead of this machine's clock.
    """
    expiry = load_pair(cert_pem, key_pem).expiry
    if now >= expiry:
        raise CertificateError(f"the certificate expired at {expiry:%Y-%m-%dT%H:%M:%SZ}")
    return expiry


def read_bundle(pem: bytes) -> list[x509.Certificate]:
    """The certificates that the API server would trust in a `caBundle`: it, too, passes over a damaged block."""
    certificates = []
    for block in _PEM_CERTIFICATE.findall(pem):
        with suppress(*_UNREADABLE):
            certificates.append(x509.load_pem_x509_certificate(block))
    return certificates


def to_pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def is_current(certificate: x509.Certificate, now: datetime) -> bool:
    return certificate.not_valid_before_utc <= now < certificate.not_valid_after_utc


def is_signed_by(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (InvalidSignature, TypeError, *_UNREADABLE):
        return False
    return True

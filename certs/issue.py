"""Issuing a CA and serving certificates, on P-256 keys."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from certs.pair import CertificateError, Pair, to_pem

CA_LIFETIMES = 4
_MAX_BACKDATING = timedelta(minutes=5)
_DNS_NAME = re.compile(r"(\*\.)?[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*")


def canonical_name(name: str) -> str:
    """A DNS name or an IP address, spelt as `names_of` spells it."""
    with suppress(ValueError):
        return str(ip_address(ip_address(name).packed))
    if len(name) > 253 or not _DNS_NAME.fullmatch(name):
        raise CertificateError(f"{name!r} is neither a DNS name nor an IP address, so no certificate can name it")
    return name.lower()


def names_of(certificate: x509.Certificate) -> frozenset[str]:
    """The DNS names and IP addresses that a certificate is good for."""
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        found = [*names.get_values_for_type(x509.DNSName), *names.get_values_for_type(x509.IPAddress)]
        return frozenset(canonical_name(str(name)) for name in found)
    except (ValueError, x509.ExtensionNotFound, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return frozenset()


def issue_ca(lifetime: timedelta, now: datetime) -> Pair:
    """A self-signed CA for serving certificates of `lifetime`. It lives `CA_LIFETIMES` times as long."""
    key = ec.generate_private_key(ec.SECP256R1())
    # Two CAs share the bundle during a rotation, and some verifiers try only the first with the issuer's name.
    subject = _name(f"drainguard CA {x509.SubjectKeyIdentifier.from_public_key(key.public_key()).digest.hex()[:12]}")
    certificate = (
        _builder(subject, key, _start(lifetime, now), now + lifetime * CA_LIFETIMES)
        .issuer_name(subject)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_key_usage(signs_certificates=True), critical=True)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return _pair(certificate, key)


def issue_serving(ca: Pair, names: Iterable[str], lifetime: timedelta, now: datetime) -> Pair:
    """A serving certificate for DNS names and IP addresses. It never outlives its CA."""
    if not isinstance(ca.key, ec.EllipticCurvePrivateKey):
        raise CertificateError("the CA's key is not an elliptic-curve key")
    alternatives = [_general_name(name) for name in sorted({canonical_name(name) for name in names})]
    if not alternatives:
        raise CertificateError("a serving certificate needs at least one DNS name or IP address")
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _builder(_name("drainguard"), key, _start(lifetime, now), min(now + lifetime, ca.expiry))
        .issuer_name(ca.certificate.subject)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_key_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca.key.public_key()), critical=False)
        .sign(ca.key, hashes.SHA256())
    )
    return _pair(certificate, key)


def _start(lifetime: timedelta, now: datetime) -> datetime:
    """Early enough for a verifier whose clock is behind, without using up much of a short life."""
    return now - min(lifetime / 6, _MAX_BACKDATING)


def _builder(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, start: datetime, end: datetime
) -> x509.CertificateBuilder:
    # X.509 counts whole seconds. Rounding outwards keeps a life of a few seconds at least as long as asked.
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start.replace(microsecond=0))
        .not_valid_after((end + timedelta(microseconds=999_999)).replace(microsecond=0))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=signs_certificates,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Pair:
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return Pair(certificate, key, to_pem(certificate), key_pem)

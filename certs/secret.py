"""The stored format: the data of the Secret that all replicas share.

| Key | Holds |
|---|---|
| `format` | this format's version, `1` |
| `tls.crt`, `tls.key` | the pair to serve |
| `ca.crt` | the bundle to publish: the signer, its successor and the retired CAs |
| `signer.crt`, `signer.key` | the CA that issues serving certificates |
| `successor.crt`, `successor.key` | during a rotation, the CA that will take over |
| `rotation.json` | since when the successor has been published, and until when each retired CA stays |

Every later version must keep `format`, `tls.crt`, `tls.key` and `ca.crt`, so that an older replica can serve from it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from certs.pair import CertificateError, Pair, is_signed_by, load_pair, read_bundle, to_pem

FORMAT = 1
_PAIRS = ("tls", "signer", "successor")
_PAIR_KEYS = frozenset(f"{name}.{part}" for name in _PAIRS for part in ("crt", "key"))
_Instant = Annotated[datetime, msgspec.Meta(tz=True)]


class _Retired(msgspec.Struct):
    certificate: str
    until: _Instant


class _Rotation(msgspec.Struct, rename="camel"):
    successor_published_since: _Instant | None
    retired: list[_Retired]


@dataclass
class Material:
    """What could be read from the Secret. A pair that is missing or damaged is None."""

    serving: Pair | None = None
    signer: Pair | None = None
    successor: Pair | None = None
    successor_published_since: datetime | None = None
    # CAs that sign no more, with the time until which a replica may still be serving under each.
    retired: dict[x509.Certificate, datetime] = field(default_factory=dict)

    def bundle(self) -> list[x509.Certificate]:
        active = [ca.certificate for ca in (self.signer, self.successor) if ca]
        return list(dict.fromkeys([*active, *self.retired]))


def is_newer_format(data: Mapping[str, bytes]) -> bool:
    version = re.fullmatch(rb"\s*(\d{1,9})\s*", data.get("format", b""))
    return version is not None and int(version[1]) > FORMAT


def decode(data: Mapping[str, bytes]) -> Material:
    """Salvage each part by itself, so that damage to one does not cost the others."""
    material = Material(_read_pair(data, "tls"), _read_ca(data, "signer"), _read_ca(data, "successor"))
    try:
        rotation = msgspec.json.decode(data.get("rotation.json", b""), type=_Rotation)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return material
    material.successor_published_since = rotation.successor_published_since
    material.retired = {ca: entry.until for entry in rotation.retired for ca in read_bundle(entry.certificate.encode())}
    return material


def encode(material: Material, previous: Mapping[str, bytes]) -> dict[str, bytes]:
    """The Secret's new data. Keys of `previous` that this format does not know are kept."""
    data = {key: value for key, value in previous.items() if key not in _PAIR_KEYS}
    for name, pair in zip(_PAIRS, (material.serving, material.signer, material.successor), strict=True):
        if pair:
            data |= {f"{name}.crt": pair.cert_pem, f"{name}.key": pair.key_pem}
    retired = [_Retired(to_pem(ca).decode(), until) for ca, until in material.retired.items()]
    return data | {
        "format": b"%d" % FORMAT,
        "ca.crt": b"".join(map(to_pem, material.bundle())),
        "rotation.json": msgspec.json.encode(_Rotation(material.successor_published_since, retired)),
    }


def _read_pair(data: Mapping[str, bytes], name: str) -> Pair | None:
    try:
        return load_pair(data.get(f"{name}.crt", b""), data.get(f"{name}.key", b""))
    except CertificateError:
        return None


def _read_ca(data: Mapping[str, bytes], name: str) -> Pair | None:
    ca = _read_pair(data, name)
    if ca and isinstance(ca.key, ec.EllipticCurvePrivateKey) and is_signed_by(ca.certificate, ca.certificate):
        return ca
    return None

"""Keeping the Secret's certificates good, as one step that every replica repeats with no leader.

A replica's round is: read the registration, then the Secret; `advance`; write the Secret by compare-and-swap; make
`ca.crt` the registration's `caBundle`, also by compare-and-swap; and only then serve `tls.crt`. After a conflict it
starts again. Reading in that order is what keeps a slow replica from publishing an older bundle over a newer one.

A CA is replaced without a gap:

1. At two thirds of the signer's life a successor joins the bundle.
2. Once the successor has been seen in the registration for a while, every API server trusts it. It becomes the signer
   and issues the serving certificate.
3. The old CA stays in the bundle until the last certificate that it issued has expired, for replicas that are behind.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from cryptography import x509

from certs import secret
from certs.issue import canonical_name, issue_ca, issue_serving, names_of
from certs.pair import CertificateError, Pair, is_current, is_signed_by, read_bundle
from certs.secret import Material

MIN_LIFETIME = timedelta(seconds=6)
MAX_LIFETIME = timedelta(days=3650)
_MAX_CHECK_INTERVAL = timedelta(seconds=5)
_MAX_PROPAGATION = timedelta(minutes=5)
# Short next to a certificate's life, because deleting the Secret is also how a leaked CA is withdrawn.
_MAX_CATCH_UP = timedelta(hours=1)


def check_interval(lifetime: timedelta) -> timedelta:
    """How long a replica sleeps between rounds: it gets at least four tries in a certificate's last third."""
    return min(lifetime / 12, _MAX_CHECK_INTERVAL)


def check_settings(names: Sequence[str], lifetime: timedelta) -> frozenset[str]:
    """Return the names in canonical form, or raise `CertificateError` if no rotation can work with these settings."""
    if not MIN_LIFETIME <= lifetime <= MAX_LIFETIME:
        raise CertificateError(
            f"a certificate's lifetime must be between {MIN_LIFETIME.seconds}s and {MAX_LIFETIME.days * 24}h"
        )
    if not names:
        raise CertificateError("a serving certificate needs at least one DNS name or IP address")
    return frozenset(map(canonical_name, names))


def advance(
    data: Mapping[str, bytes] | None, published: bytes, names: Sequence[str], lifetime: timedelta, now: datetime
) -> dict[str, bytes] | None:
    """The Secret's next data, or None if it is to stay as it is.

    `data` is None when there is no Secret. `published` is the registration's `caBundle`, empty if there is none.
    No content of either raises; only settings that `check_settings` refuses do.
    """
    wanted = check_settings(names, lifetime)
    data = data or {}
    if secret.is_newer_format(data):
        return None
    material = secret.decode(data)
    trusted = read_bundle(published)

    _discard_outdated(material, now)
    if secret.encode(material, data) != data or not (material.signer and material.signer.certificate in trusted):
        # Something was lost or swapped, so replicas may be serving under CAs that only these bundles remember.
        remembered = [*read_bundle(data.get("ca.crt", b"")), *trusted]
        _keep_trusting(material, remembered, now + min(lifetime, _MAX_CATCH_UP), now)
    _drop_retired(material, now)
    _vouch_for_serving(material)
    _rotate_ca(material, trusted, lifetime, now)
    _renew_serving(material, wanted, lifetime, now)

    updated = secret.encode(material, data)
    return None if updated == data else updated


def _discard_outdated(material: Material, now: datetime) -> None:
    def current(pair: Pair | None) -> Pair | None:
        return pair if pair and is_current(pair.certificate, now) else None

    material.serving = current(material.serving)
    material.signer = current(material.signer)
    material.successor = current(material.successor)
    if not material.successor:
        material.successor_published_since = None


def _keep_trusting(material: Material, cas: Iterable[x509.Certificate], until: datetime, now: datetime) -> None:
    known = set(material.bundle())
    material.retired |= {ca: until for ca in cas if ca not in known and is_current(ca, now)}


def _drop_retired(material: Material, now: datetime) -> None:
    material.retired = {ca: until for ca, until in material.retired.items() if now < min(until, ca.not_valid_after_utc)}


def _vouch_for_serving(material: Material) -> None:
    """Discard a serving certificate of the wrong CA. One whose CA has only lost its key can see a rotation out."""
    if not material.serving:
        return
    candidates = [material.signer.certificate] if material.signer else list(material.retired)
    issuer = next((ca for ca in candidates if is_signed_by(material.serving.certificate, ca)), None)
    if issuer is None:
        material.serving = None
    elif not material.signer:
        material.retired[issuer] = max(material.retired[issuer], material.serving.expiry)


def _rotate_ca(material: Material, trusted: Sequence[x509.Certificate], lifetime: timedelta, now: datetime) -> None:
    if not material.successor:
        if material.signer and not _is_due(material.signer, now):
            return
        material.successor = issue_ca(lifetime, now)
    if material.successor.certificate not in trusted:
        material.successor_published_since = None
        return
    since = material.successor_published_since = min(material.successor_published_since or now, now)
    outgoing = material.signer or material.serving
    if not outgoing or now - since >= min(lifetime / 3, _MAX_PROPAGATION, (outgoing.expiry - since) / 2):
        _promote(material, material.successor, lifetime, now)


def _promote(material: Material, successor: Pair, lifetime: timedelta, now: datetime) -> Pair:
    if material.signer:
        last_use = material.serving.expiry if material.serving else now + lifetime
        material.retired[material.signer.certificate] = last_use
    material.signer = successor
    material.serving = material.successor = material.successor_published_since = None
    return successor


def _renew_serving(material: Material, wanted: frozenset[str], lifetime: timedelta, now: datetime) -> None:
    serving, signer = material.serving, material.signer
    if serving:
        covered = names_of(serving.certificate)
        if not wanted <= covered:
            # The union, or replicas with different names would take turns replacing each other's certificate.
            wanted |= covered
        elif not (signer and _is_due(serving, now) and serving.expiry < signer.expiry):
            return
    # With nothing to serve and no signer, waiting for the successor to be trusted would only prolong the outage.
    signer = signer or _promote(material, material.successor or issue_ca(lifetime, now), lifetime, now)
    material.serving = issue_serving(signer, wanted, lifetime, now)


def _is_due(pair: Pair, now: datetime) -> bool:
    return pair.expiry - now <= (pair.expiry - pair.certificate.not_valid_before_utc) / 3

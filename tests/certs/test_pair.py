from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from certs.issue import issue_ca, issue_serving, names_of
from certs.pair import CertificateError, check_pair, read_bundle

NOW = datetime(2030, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)
CA = issue_ca(DAY, NOW)
PAIR = issue_serving(CA, ["Guard.example", "127.0.0.1", "0:0::1"], DAY, NOW)
ENCRYPTED = PAIR.key.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"phrase")
)


def verify(name, when):
    verifier = PolicyBuilder().store(Store([CA.certificate])).time(when).build_server_verifier(name)
    return verifier.verify(PAIR.certificate, [])


@pytest.mark.parametrize(
    "name", [x509.DNSName("guard.example"), x509.IPAddress(ip_address("127.0.0.1")), x509.IPAddress(ip_address("::1"))]
)
def test_a_strict_verifier_with_a_slow_clock_accepts_each_name(name):
    assert verify(name, NOW - timedelta(minutes=4)) == [PAIR.certificate, CA.certificate]


def test_no_other_name_is_accepted():
    assert names_of(PAIR.certificate) == {"guard.example", "127.0.0.1", "::1"}
    with pytest.raises(VerificationError):
        verify(x509.DNSName("other.example"), NOW)


def test_the_ca_lives_four_times_as_long_and_is_never_outlived():
    assert (PAIR.expiry, CA.expiry) == (NOW + DAY, NOW + 4 * DAY)
    assert issue_serving(CA, ["a"], DAY, NOW + 3.5 * DAY).expiry == CA.expiry


def test_a_short_life_is_backdated_in_proportion_and_not_cut_by_rounding():
    now = NOW + timedelta(milliseconds=900)
    certificate = issue_serving(CA, ["a"], timedelta(seconds=6), now).certificate
    assert certificate.not_valid_before_utc == NOW - timedelta(seconds=1)
    assert certificate.not_valid_after_utc == NOW + timedelta(seconds=7)


@pytest.mark.parametrize(
    ("cert", "now"),
    [(PAIR.cert_pem, NOW), (PAIR.cert_pem + CA.cert_pem, NOW), (PAIR.cert_pem, NOW - DAY)],
    ids=["alone", "chain", "issued by a fast clock"],
)
def test_a_good_pair_gives_its_expiry(cert, now):
    assert check_pair(cert, PAIR.key_pem, now) == NOW + DAY


BAD_PAIRS = {
    "empty certificate": (b"", PAIR.key_pem, NOW, "not a readable PEM certificate"),
    "torn certificate": (PAIR.cert_pem[:200], PAIR.key_pem, NOW, "not a readable PEM certificate"),
    "swapped": (PAIR.key_pem, PAIR.cert_pem, NOW, "not a readable PEM certificate"),
    "binary key": (PAIR.cert_pem, b"\xff\x00", NOW, "not a readable PEM private key"),
    "encrypted key": (PAIR.cert_pem, ENCRYPTED, NOW, "encrypted"),
    "another key": (PAIR.cert_pem, CA.key_pem, NOW, "does not match"),
    "expired": (PAIR.cert_pem, PAIR.key_pem, NOW + DAY, "expired at 2030-01-02T00:00:00Z"),
}


@pytest.mark.parametrize(("cert", "key", "now", "cause"), BAD_PAIRS.values(), ids=BAD_PAIRS)
def test_a_bad_pair_is_refused_with_its_cause(cert, key, now, cause):
    with pytest.raises(CertificateError, match=cause):
        check_pair(cert, key, now)


def test_a_damaged_block_does_not_hide_the_rest_of_a_bundle():
    damaged = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    assert read_bundle(damaged + b"\xff" + CA.cert_pem) == [CA.certificate]

from datetime import UTC, datetime, timedelta

import pytest
from cryptography.x509.verification import PolicyBuilder, Store

from webhook.controllers.certificates.issuing import Credentials, service_name

NAME = service_name("nodeshare-system")
NOW = datetime(2030, 1, 1, tzinfo=UTC)
GOOD = Credentials.new([NAME], NOW)
OTHER = Credentials.new([NAME], NOW).data()


def verify(credentials, now):
    verifier = (
        PolicyBuilder().store(Store([credentials.ca.certificate])).time(now).build_server_verifier(NAME)
    )
    return verifier.verify(credentials.serving.certificate, [])


def test_the_secrets_contents_round_trip():
    assert GOOD.data().keys() == {"ca.crt", "ca.key", "tls.crt", "tls.key"}
    assert Credentials.read({**GOOD.data(), "from-a-later-release": b"x"}, NAME).data() == GOOD.data()


def test_a_clock_that_is_behind_accepts_a_new_certificate():
    assert len(verify(GOOD, NOW - timedelta(minutes=59))) == 2


@pytest.mark.parametrize("key", GOOD.data())
@pytest.mark.parametrize("damage", ["missing", "empty", "text", "half", "another's"])
def test_damaged_contents_are_not_used(key, damage):
    data = GOOD.data()
    whole = data.pop(key)
    if damage != "missing":
        data[key] = {"empty": b"", "text": b"\xff?", "half": whole[:150], "another's": OTHER[key]}[damage]
    assert Credentials.read(data, NAME) is None


def test_a_pair_from_another_ca_is_not_used():
    data = {**GOOD.data(), "tls.crt": OTHER["tls.crt"], "tls.key": OTHER["tls.key"]}
    assert Credentials.read(data, NAME) is None


def test_a_secret_copied_from_another_namespace_is_not_used():
    assert Credentials.read(GOOD.data(), service_name("elsewhere")) is None


def test_over_twenty_years_each_certificate_is_replaced_months_before_it_ends():
    credentials, cas, servings = GOOD, set(), set()
    for week in range(20 * 52):
        now = NOW + timedelta(weeks=week)
        assert credentials.is_valid(now + timedelta(days=110))
        credentials = credentials.renewed(NAME, now)
        assert credentials.renewed(NAME, now) is credentials
        assert verify(credentials, now)
        cas.add(credentials.ca.certificate)
        servings.add(credentials.serving.certificate)
    assert (len(cas), len(servings)) == (3, 30)


@pytest.mark.parametrize("days", [-2, 400, 4000])
def test_credentials_from_the_future_or_long_ago_are_replaced(days):
    now = NOW + timedelta(days=days)
    assert not GOOD.is_valid(now)
    assert verify(GOOD.renewed(NAME, now), now)

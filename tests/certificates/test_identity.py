import asyncio
import codecs
import ssl
from contextlib import asynccontextmanager

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption
from prometheus_client import REGISTRY

from tests.certificates.pki import self_signed, write
from webhook.controllers.certificates import CertificateError, Identity, files, follow_files, use_throwaway

CERT, KEY = self_signed()


async def greeting(identity, ca, name="localhost", client_pair=None):
    """What a client that trusts only `ca` hears from a server with this identity; None if TLS fails."""

    def greet(_, writer):
        writer.write(b"hello")
        writer.close()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=ca.decode())
    if client_pair:
        context.load_cert_chain(*client_pair)
    async with await asyncio.start_server(greet, "127.0.0.1", 0, ssl=identity.context) as server:
        address = server.sockets[0].getsockname()
        try:
            reader, writer = await asyncio.open_connection(*address, ssl=context, server_hostname=name)
            try:
                return await reader.read() or None
            finally:
                writer.close()
        except OSError:
            return None


@asynccontextmanager
async def following(paths):
    identity = Identity()
    task = asyncio.create_task(follow_files(identity, *paths))
    await asyncio.sleep(0)
    assert identity.ready.is_set()
    yield identity
    assert not task.done()
    task.cancel()


async def until(check):
    async with asyncio.timeout(20):
        while not check():
            await asyncio.sleep(0.01)


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch, caplog):
    monkeypatch.setattr(files, "POLL_SECONDS", 0.01)
    caplog.set_level("INFO", "webhook")


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1", "nodeshare.sizing.svc"])
async def test_a_throwaway_certificate_has_the_loopback_and_service_names(name):
    identity = Identity()
    ca = use_throwaway(identity, "sizing")
    assert identity.ready.is_set()
    assert await greeting(identity, ca, name) == b"hello"
    assert await greeting(identity, ca, "nodeshare.elsewhere.svc") is None


async def test_a_swap_replaces_a_pair_with_another_kind_of_key():
    identity, (cert, key) = Identity(), self_signed(key=rsa.generate_private_key(65537, 2048))
    identity.use(CERT, KEY)
    identity.use(cert, key)
    assert (await greeting(identity, cert), await greeting(identity, CERT)) == (b"hello", None)
    expiry = REGISTRY.get_sample_value(
        "nodeshare_certificate_expiry_timestamp_seconds", {"certificate": "serving"}
    )
    assert expiry == x509.load_pem_x509_certificate(cert).not_valid_after_utc.timestamp()


@pytest.mark.parametrize(
    "pair",
    [
        pytest.param((CERT.replace(b"\n", b"\r\n"), KEY.replace(b"\n", b"\r\n")), id="CRLF"),
        pytest.param((codecs.BOM_UTF8 + CERT, codecs.BOM_UTF8 + KEY), id="BOM"),
        pytest.param((CERT.strip(), KEY.strip()), id="no last line break"),
        pytest.param((CERT + KEY, CERT + KEY), id="one file"),
        pytest.param((b"subject=CN = test\n" + CERT + self_signed()[0], KEY), id="a chain with text"),
    ],
)
async def test_files_work_as_people_save_them(tmp_path, pair):
    async with following(write(tmp_path, pair)) as identity:
        assert await greeting(identity, CERT) == b"hello"


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ((b"", KEY), "tls.crt is not a whole PEM certificate"),
        ((CERT[:200], KEY), "tls.crt is not a whole PEM certificate"),
        ((KEY, CERT), "tls.crt is not a whole PEM certificate"),
        ((CERT + CERT[:200], KEY), "tls.crt (is not a whole|ends in the middle)"),
        ((CERT, KEY[:100]), "tls.key is not a whole, unencrypted PEM private key"),
        (self_signed(encryption=BestAvailableEncryption(b"x")), "tls.key is not a whole, unencrypted"),
        ((CERT, self_signed()[1]), "tls.key is not the key of the first certificate in .*tls.crt"),
        (self_signed(key=rsa.generate_private_key(65537, 1024)), "cannot serve .*tls.crt: .*too small"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_first_pair_is_refused_by_name(tmp_path, pair, message):
    with pytest.raises(CertificateError, match=message) as refusal:
        await follow_files(Identity(), *write(tmp_path, pair))
    assert str(tmp_path) in str(refusal.value)
    assert "\n" not in str(refusal.value)


async def test_the_last_good_pair_stays_until_both_files_are_whole(tmp_path, caplog):
    cert, key = self_signed()
    paths = write(tmp_path, (CERT, KEY))
    async with following(paths) as identity:
        for step, complaint in [
            (lambda: paths[0].write_bytes(cert[:200]), "is not a whole PEM certificate"),
            (lambda: paths[0].write_bytes(cert), "is not the key of"),
            (paths[1].unlink, "No such file or directory"),
        ]:
            caplog.clear()
            step()
            await until(lambda: caplog.messages)
            assert await greeting(identity, CERT) == b"hello"
            [message] = caplog.messages
            assert complaint in message
        paths[1].write_bytes(key)
        await until(lambda: "serving a new certificate" in caplog.messages)
        assert await greeting(identity, cert) == b"hello"


async def test_a_client_ca_keeps_out_other_callers_after_a_swap_too(tmp_path):
    known, stranger = write(tmp_path, self_signed(), "known"), write(tmp_path, self_signed(), "stranger")
    identity = Identity(client_ca=known[0])
    for _ in range(2):
        ca = use_throwaway(identity, "sizing")
        heard = [await greeting(identity, ca, client_pair=pair) for pair in (known, stranger, None)]
        assert heard == [b"hello", None, None]


def test_a_bad_client_ca_is_refused_by_name(tmp_path):
    path = tmp_path / "clients.pem"
    with pytest.raises(CertificateError, match=r"cannot read .*clients\.pem: No such file"):
        Identity(path)
    path.write_bytes(KEY)
    with pytest.raises(CertificateError, match=r"clients\.pem is not a whole PEM certificate"):
        Identity(path)

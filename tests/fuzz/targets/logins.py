"""What a login reads. No plugin runs, no connection opens, and no file that an input names is read."""

import asyncio
import re
import tempfile
from pathlib import Path

from tests.fuzz.seeds import EXEC_VERSION, SECRET
from webhook.cluster.errors import ConfigError
from webhook.cluster.login.credentials import Authenticator, impersonation
from webhook.cluster.login.kubeconfig import find_login
from webhook.cluster.login.plugin import read_status
from webhook.cluster.login.proxy import proxy_for

_HAS_SECRET = re.compile(f'[ {{]"(token|password)": "{SECRET}"')


def kubeconfigs(text):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_text(text)
        try:
            headers = _headers(find_login(Path(file.name), None))
        except ConfigError as error:
            _check_message(error, text)
        else:
            assert not any(set(name + value) & set("\0\r\n") for name, value in headers), headers


def plugin_outputs(text):
    try:
        status = read_status(text.encode("latin-1", "ignore"), EXEC_VERSION, "the plugin")
    except ConfigError as error:
        _check_message(error, text)
    else:
        assert status.token or status.client_certificate_data or status.client_key_data
        assert status.expiration_timestamp is None or status.expiration_timestamp.utcoffset() is not None


def _headers(login):
    user, headers = login.user, impersonation(login.user)
    proxy_for(login.server, login.cluster.proxy_url)
    files = (user.token_file, user.client_certificate, user.client_key, login.cluster.certificate_authority)
    if not user.exec and not any(files):
        headers.append(("Authorization", asyncio.run(Authenticator(login).current()).authorization))
    return headers


def _check_message(error, text):
    if _HAS_SECRET.search(text) and text.count(SECRET) == 1:
        assert SECRET not in str(error)

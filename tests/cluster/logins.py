"""A server that records how a client logs in, and kubeconfigs for it. Every secret contains `SECRET`."""

import base64
import json
import ssl
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives.serialization import BestAvailableEncryption

from tests.certificates.pki import self_signed, write
from webhook.cluster.connection import connect
from webhook.cluster.kinds import NODES

SECRET = "s3cret-planted"
V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
SERVING, CLIENT, OTHER = self_signed("localhost"), self_signed("client"), self_signed("other")

# Prints the file `answer` beside it, and appends what it was given to the file `calls`.
PLUGIN = f"""#!{sys.executable} -SE
import json, os, sys
folder = os.path.dirname(sys.argv[0])
given = dict(args=sys.argv[1:], env=os.environ.get("GIVEN"), terminal=os.isatty(0), cwd=os.getcwd())
given["info"] = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
print(json.dumps(given), file=open(folder + "/calls", "a"), flush=True)
if "ask" in sys.argv:
    print("Enter the code ABCD", file=sys.stderr, flush=True)
    open(folder + "/done").read()
print(open(folder + "/answer").read())
sys.exit("fail" in sys.argv and 3)
"""


def b64(data):
    return base64.b64encode(data).decode()


def jwt(seconds):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + seconds}).encode())
    return f"e30.{claims.decode().rstrip('=')}.{SECRET}"


def oidc(id_token, issuer="https://127.0.0.1:1", **more):
    config = {"client-id": "a", "idp-issuer-url": issuer, "id-token": id_token, **more}
    return {"auth-provider": {"name": "oidc", "config": config}}


def plugin(*args, **fields):
    return {
        "exec": {"command": "./plugin", "apiVersion": V1, "interactiveMode": "Never", "args": args} | fields
    }


def credential(version=V1, **status):
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})


def pair(certificate=CLIENT[0], key=CLIENT[1]):
    return {"client-certificate-data": b64(certificate), "client-key-data": b64(key)}


def plugin_pair(pems):
    return {"clientCertificateData": pems[0].decode(), "clientKeyData": pems[1].decode()}


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


class Recorder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = [(name.lower(), value) for name, value in self.headers.items()]
        certificate = self.server.tls and self.connection.getpeercert()
        self.server.seen.append(
            {
                "path": self.path.partition("?")[0].removesuffix("/version").removesuffix("/api/v1/nodes/n"),
                "authorization": self.headers["Authorization"],
                "impersonate": sorted(each for each in headers if each[0].startswith("impersonate-")),
                "gzip": "gzip" in self.headers.get("Accept-Encoding", ""),
                "certificate": certificate["subjectAltName"][0][1] if certificate else None,
                "server name": getattr(self.connection, "asked_for", None),
            }
        )
        answer = self.server.answer(self)
        if isinstance(answer, bytes):
            self.close_connection = True
        else:
            body = json.dumps(answer[1])
            head = f"HTTP/1.1 {answer[0]} -\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
            answer = f"{head}\r\n\r\n{body}".encode()
        self.wfile.write(answer)

    def do_POST(self):
        self.do_GET()


class Server(ThreadingHTTPServer):
    """`answer(request)` gives a status and JSON, or raw bytes."""

    def __init__(self, folder, tls=True):
        super().__init__(("127.0.0.1", 0), Recorder)
        self.folder, self.tls, self.seen = folder, tls, []
        self.url = f"{'https' if tls else 'http'}://localhost:{self.server_port}"
        self.answer = lambda _: (200, {"gitVersion": "v1.34.0", "metadata": {"name": "n"}})
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*write(folder, SERVING, "serving"))
            context.load_verify_locations(cadata=(CLIENT[0] + OTHER[0]).decode())
            context.verify_mode = ssl.CERT_OPTIONAL
            context.sni_callback = lambda connection, name, _: setattr(connection, "asked_for", name)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def handle_error(self, *_):
        """A client that does not trust us hangs up."""

    def kubeconfig(self, user=None, cluster=None, answer=None):
        """Its path. The files that its relative paths name are beside it. `{port}` is filled in."""
        write(self.folder, CLIENT, "client")
        (self.folder / "token").write_text(f"{SECRET}-file\n")
        (self.folder / "empty").write_text("")
        (self.folder / "answer").write_text(answer or credential(token=f"{SECRET}-plugin"))
        (self.folder / "plugin").write_text(PLUGIN)
        (self.folder / "plugin").chmod(0o700)
        cluster = {"server": self.url, "certificate-authority-data": b64(SERVING[0]), **(cluster or {})}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": SECRET} if user is None else user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        (self.folder / "config").write_text(json.dumps(config).replace("{port}", str(self.server_port)))
        return self.folder / "config"

    def take(self):
        """The requests and the plugin's calls since the last time."""
        calls = self.folder / "calls"
        calls.touch()
        taken = self.seen, [json.loads(line) for line in calls.read_text().splitlines()]
        self.seen = []
        calls.unlink()
        return taken


async def log_in(kubeconfig=None, context=None):
    async with connect(kubeconfig, context) as client:
        await client.get(NODES, "n")


NO_CA = {"certificate-authority-data": None}
TOKEN = {"token": SECRET}

# What kubectl and we both refuse, by a pattern for our message: arguments for `Server.kubeconfig`.
REFUSED = {
    "server must be a URL": {"cluster": {"server": f"ftp://u:{SECRET}@localhost:1"}},
    "not trusted: self.signed": {"cluster": NO_CA},
    "its certificate is not trusted": {"cluster": {"certificate-authority-data": b64(OTHER[0])}},
    "not valid for 'other'": {"cluster": {"tls-server-name": "other"}},
    "tls-server-name is not a host name": {"cluster": {"tls-server-name": "a..b"}},
    "server must be a": {"cluster": {"server": "https://a..b", "proxy-url": "http://127.0.0.1:1"}},
    "under 256 ASCII": {"cluster": {"proxy-url": f"socks5://u:{SECRET * 20}@127.0.0.1:1"}},
    "not valid for '127.0.0.1'": {"cluster": {"server": "https://127.0.0.1:{port}"}},
    "certificate-authority and certificate-authority-data": {
        "cluster": {"certificate-authority": "serving.crt"}
    },
    "file in certificate-authority: No such": {"cluster": NO_CA | {"certificate-authority": SECRET}},
    "certificate-authority is empty": {"cluster": NO_CA | {"certificate-authority": "empty"}},
    "certificate-authority holds no PEM": {"cluster": {"certificate-authority-data": b64(SECRET.encode())}},
    "and insecure-skip-tls-verify": {"cluster": {"insecure-skip-tls-verify": True}},
    "Expected `bool`.*insecure-skip-tls-verify": {"cluster": {"insecure-skip-tls-verify": "false"}},
    "proxy-url must be a URL": {"cluster": {"proxy-url": f"socks4://u:{SECRET}@127.0.0.1:1"}},
    "proxy-url must be": {"cluster": {"proxy-url": f"http://u:{SECRET}/@127.0.0.1:1"}},
    "connect to proxy": {"cluster": {"proxy-url": f"socks5://u:{SECRET}@127.0.0.1:1"}},
    "connect to 127.0.0.1:1: refused": {"cluster": {"proxy-url": f"http://u:{SECRET}@127.0.0.1:1"}},
    "has no token": {"user": {}},
    "has no token, ": {"user": {"password": SECRET, "client-key-data": b64(CLIENT[1])}},
    "Expected `str`.*token": {"user": {"token": [SECRET]}},
    "token holds a line break": {"user": {"token": f"{SECRET}\r\nX: {SECRET}"}},
    "file in tokenFile: No such": {"user": {"tokenFile": SECRET}},
    "file in tokenFile: not a path": {"user": {"tokenFile": f"{SECRET}\0"}},
    "tokenFile is empty": {"user": {"tokenFile": "empty"}},
    "token and a username": {"user": TOKEN | {"username": "u", "password": SECRET}},
    "a token and a username": {"user": {"tokenFile": "token", "username": "u", "password": SECRET}},
    "client-key and client-key-data": {"user": pair() | {"client-key": "client.key"}},
    "client-certificate and client-certificate-data": {"user": pair() | {"client-certificate": "client.crt"}},
    "client-key-data is not base64": {"user": pair() | {"client-key-data": CLIENT[1].decode()}},
    "file in client-key: ": {"user": {"client-certificate": "client.crt", "client-key": CLIENT[1].decode()}},
    "and its unencrypted key": {"user": pair(key=OTHER[1])},
    "its unencrypted key": {"user": pair(key=b"")},
    "unencrypted key": {"user": pair(*self_signed("client", encryption=BestAvailableEncryption(b"x")))},
    "need a user in as": {"user": TOKEN | {"as-groups": ["g"]}},
    "as-uid, .* need a user": {"user": TOKEN | {"as-uid": "1"}},
    "as-user-extra need a user": {"user": TOKEN | {"as-user-extra": {"k": [SECRET]}}},
    "as-user-extra holds a line break": {"user": TOKEN | {"as": f"a\n{SECRET}"}},
    "run 'kubectl auth whoami'": {
        "user": oidc(jwt(-5), **{"refresh-token": SECRET, "client-secret": SECRET})
    },
    "id-token .* is not valid": {"user": oidc(SECRET)},
    "id-token .* not valid": {"user": oidc(f"a.{SECRET}é.c")},
    "gke-gcloud-auth-plugin": {
        "user": {"auth-provider": {"name": "gcp", "config": {"access-token": SECRET}}}
    },
    "exec with kubelogin": {"user": {"auth-provider": {"name": "azure", "config": {"access-token": SECRET}}}},
    "exec and auth-provider": {"user": plugin() | oidc(jwt(3600))},
    "missing required field `command`": {"user": plugin(SECRET, command=None)},
    "missing required field `apiVersion`": {"user": plugin(apiVersion=None)},
    "v1alpha1.*apiVersion": {"user": plugin(apiVersion="client.authentication.k8s.io/v1alpha1")},
    "missing required field `name`.*env": {"user": plugin(env=[{"value": SECRET}])},
    "needs an interactiveMode": {"user": plugin(interactiveMode=None)},
    "'Sometimes'.*interactiveMode": {"user": plugin(interactiveMode="Sometimes")},
    "standard input is not a terminal": {"user": plugin(interactiveMode="Always")},
    "'absent' was not found.*Get it here": {
        "user": plugin(SECRET, command="absent", installHint="Get it\nhere")
    },
    "or is not executable$": {"user": plugin(command="./token")},
    "args or env hold a character": {"user": plugin(f"{SECRET}\0")},
    "failed with exit code 3": {"user": plugin("fail", SECRET, env=[{"name": "KEY", "value": SECRET}])},
    "Expected `object`, got `str`": {"user": plugin(), "answer": SECRET},
    "not valid YAML or JSON at line 1": {"user": plugin(), "answer": f'{{"token": *{SECRET}}}'},
    "field `apiVersion`": {"user": plugin(), "answer": json.dumps({"status": TOKEN})},
    "field `status`": {"user": plugin(), "answer": json.dumps({"apiVersion": V1, "kind": "ExecCredential"})},
    "another apiVersion": {"user": plugin(), "answer": credential(V1BETA1, token=SECRET)},
    "neither a token nor": {"user": plugin(), "answer": credential()},
    "expirationTimestamp": {"user": plugin(), "answer": credential(token=SECRET, expirationTimestamp=SECRET)},
    "plugin's token holds a line break": {"user": plugin(), "answer": credential(token=f"a\n{SECRET}")},
    "a PEM certificate and": {"user": plugin(), "answer": credential(clientKeyData=CLIENT[1].decode())},
}

"""The floor: an ordinary aiohttp application on uvloop that reads the body and answers a constant."""

import ssl
import sys
from pathlib import Path

import uvloop
from aiohttp import web


def main(port, certificate, key, answer_file):
    answer = Path(answer_file).read_bytes()

    async def handle(request):
        await request.read()
        return web.Response(body=answer, content_type="application/json")

    app = web.Application()
    app.router.add_post("/mutate", handle)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    loop = uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=int(port), ssl_context=context, access_log=None, loop=loop)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A phone behind real nginx, with the config from the manual."""

import asyncio
import json
import re
import socket
import ssl
import subprocess

import aiohttp
import pytest

from tests.support.process import CHECKOUT, PATIENCE_SECONDS, wait_until
from tests.support.standins.phone_apps import basic

TOKEN = "the-token-of-the-phone"
_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def proxied(hushgate, needs, tmp_path):
    """The gateway, its public address, and a TLS context that trusts it."""
    nginx, openssl = needs("nginx"), needs("openssl")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"https://127.0.0.1:{port}"
    hushgate.configure(public_url=url, deliver_to=["ntfy"], platforms={"ntfy": {"topic": "alerts", "token": TOKEN}})
    gateway = hushgate.start()
    certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout privkey.pem -out fullchain.pem"
    names = "-subj /CN=hushgate -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([openssl, *certify.split(), *names.split()], cwd=tmp_path, check=True, capture_output=True)

    server = re.search(r"(?s)```nginx\n(.*?)```", (CHECKOUT / "docs/proxy.md").read_text())[1]
    server = server.replace("http://127.0.0.1:8470", gateway.url).replace("listen 443", f"listen 127.0.0.1:{port}")
    server = server.replace("/etc/ssl/hushgate", str(tmp_path))
    folders = "".join(f"{name}_temp_path {name};" for name in _TEMPORARY)
    main = f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {folders}\n{server} }}"
    (tmp_path / "nginx.conf").write_text(main)
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(lambda: process.poll() is not None or _listens(port))
            yield gateway, url, ssl.create_default_context(cafile=tmp_path / "fullchain.pem")
        finally:
            process.kill()


def test_it_carries_both_streams_a_button_a_large_post_and_the_page(proxied):
    gateway, url, trust = proxied
    owner = {"Authorization": f"Bearer {gateway.token}"}

    async def visit(web):
        async def post(path, **options):
            async with web.post(f"{url}{path}", **options) as response:
                return await response.json()

        async with (
            web.get(f"{url}/alerts/json", headers=basic(TOKEN)) as stream,
            web.ws_connect(f"{url}/ntfy/alerts/ws", headers=basic(TOKEN)) as websocket,
        ):

            async def next_on_both():
                return json.loads(await stream.content.readline()), await websocket.receive_json()

            assert [each["event"] for each in await next_on_both()] == ["open", "open"]
            asked = json.dumps({"source": "ci", "text": "Ship it?", "choices": ["yes", "no"]})
            flow = (await post("/v1/messages", data=asked.ljust(2_000_000), headers=owner))["flowId"]
            on_stream, on_websocket = await next_on_both()
            assert on_stream["id"] == on_websocket["id"] and "Ship it?" in on_stream["title"]

            code = (await post("/v1/page/codes", headers=owner))["code"]
            session = (await post("/session", headers={"X-Hushgate-Code": code}))["session"]
            for path, expected in (("/page.js", "fetch("), ("/service-worker.js", "push"), ("/", "Ship it?")):
                async with web.get(f"{url}{path}", headers={"X-Hushgate-Session": session}) as page:
                    assert expected in await page.text()

            button = on_websocket["actions"][1]
            assert button["url"].startswith(url)
            await post(button["url"].removeprefix(url), data=button["body"])
            async with web.get(f"{url}/v1/flows/{flow}/answer?wait=30", headers=owner) as answer:
                assert await answer.json() == {"answer": "no", "via": "tap"}
            assert all("Answered: no" in edit["message"] for edit in await next_on_both())

    async def run():
        connector = aiohttp.TCPConnector(ssl=trust)
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            aiohttp.ClientSession(connector=connector, raise_for_status=True) as web,
        ):
            await visit(web)

    asyncio.run(run())

"""Every request here goes to the viewer that the test itself started."""

import http.client
import json
import re
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest

from pixmill.viewer.query import UPLOAD_LIMIT


def fetch(url, target, headers=(), body=None):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    try:
        connection.request("GET" if body is None else "POST", target, body, dict(headers))
        response = connection.getresponse()
        return response.status, response.read(), response.headers
    finally:
        connection.close()


def test_only_our_own_names_and_page_are_answered(serve, photos):
    url = serve(photos)
    socket = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    answered = [
        {},
        {"Origin": url.rstrip("/"), "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost:9000", "Origin": "http://localhost:9000"},  # through an SSH tunnel
        {"Host": "[::1]:9000"},
    ]
    refused = [
        {"Host": "other.example"},
        {"Host": "other.example:80", "Origin": "http://other.example:80"},
        {"Host": "localhost.other.example"},
        {"Host": "localhost:80@other.example"},
        {"Host": ""},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://other.example", **socket},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ]
    for target in ["/", "/static/app.js", "/api/picture?item=0&size=small"]:
        assert [fetch(url, target, headers)[0] for headers in answered] == [200] * len(answered)
        assert [fetch(url, target, headers)[0] for headers in refused] == [403] * len(refused)


def test_a_link_opens_the_page_but_not_the_data(serve, photos):
    url, link = serve(photos), {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    status, _, headers = fetch(url, "/", link)
    assert status == 200
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"
    assert fetch(url, "/api/overview", link)[0] == 403


def test_nothing_is_served_by_path(serve, photos):
    (secret := photos.parent / "secret.txt").write_text("private words")
    url = serve(photos)
    paths = [
        "/static/../server.py",
        "/static/%2e%2e/server.py",
        f"/static/{secret}",
        "/../secret.txt",
        "/train/red/00.png",
    ]
    assert {fetch(url, path)[0] for path in paths} == {404}
    for item in ["-1", "66", "../secret.txt", secret]:
        status, body, _ = fetch(url, f"/api/picture?size=small&item={item}")
        assert status == 400
        assert b"private" not in body


def test_uploads_are_limited(serve, photos, run):
    url = serve(photos, model=run)
    # The length alone is enough for a refusal.
    status, body, _ = fetch(url, "/api/model/predict", {"Content-Length": UPLOAD_LIMIT + 1}, b"")
    assert (status, b"64 MB" in body) == (413, True)


def test_an_upload_cannot_point_at_another_file(serve, photos, run):
    (secret := photos.parent / "secret.raw").write_bytes(bytes(24 * 24))
    header = f"ObjectType = Image\nNDims = 2\nDimSize = 24 24\nElementType = MET_UCHAR\nElementDataFile = {secret}\n"
    status, body, _ = fetch(serve(photos, model=run), "/api/model/predict?name=scan.mhd", body=header.encode())
    assert (status, b"scan.mhd is not a picture" in body) == (400, True)


def test_the_command_listens_on_loopback_and_stops_on_ctrl_c(photos, cli):
    pytest.importorskip("aiohttp")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell would pass on its "ignore"
    command = [sys.executable, "-m", "pixmill", "view", str(photos), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as viewer:
        try:
            url = re.search(r"http://\S+", viewer.stdout.readline())[0]
            assert [c.laddr.ip for c in psutil.Process(viewer.pid).net_connections()] == ["127.0.0.1"]
            assert json.loads(fetch(url, "/api/overview")[1])["items"] == 66
            second = cli("view", photos, "--port", urlsplit(url).port)
            assert (second.returncode, "Choose another --port" in second.stderr) == (1, True)
            viewer.send_signal(signal.SIGINT)
            assert viewer.communicate(timeout=60) == ("", "")
            assert viewer.returncode == 0
        finally:
            viewer.kill()

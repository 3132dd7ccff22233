"""Other sites' pages are kept out, and the server's own files are served."""

import pytest

from runwatch.shared.errors import SetupError
from runwatch_server.transport.http.origins import Origins
from tests.support.altered import tuned
from tests.support.web import Web

WHO = "/runwatch.v1.AccessService/WhoAmI"
SHOP = "https://shop.example"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "LocalHost:8080"}, 200),
        ({"host": "[::1]:8080"}, 200),
        ({"host": "runwatch.localhost"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"origin": "https://proxy.example", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.rebound.example"}, 403),
        ({"host": "127.0.0.1.rebound.example", "sec-fetch-site": "same-origin"}, 403),
        ({"host": "["}, 403),
        ({"origin": SHOP}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:1", "origin": "http://localhost:2"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
    ],
    ids=str,
)
def test_a_server_without_tokens_checks_host_and_origin(open_site, workspace, headers, status):
    with Web(open_site.url) as web:
        stream = web.get(f"/events?until_done&workspace={workspace}", headers=headers)
        for response in (web.post(WHO, json={}, headers=headers), stream):
            assert response.status_code == status
            assert "access-control-allow-origin" not in response.headers


def test_a_server_with_tokens_answers_to_any_host_and_to_listed_origins(web):
    assert web.post(WHO, json={}, headers={"host": "runwatch.example"}).is_success
    asking = {"access-control-request-headers": "authorization,content-type"}
    preflight = web.options(WHO, headers={"origin": SHOP, **asking})
    assert preflight.headers["access-control-allow-headers"] == "authorization,content-type"
    refused = web.post(WHO, json={}, headers={"origin": SHOP, "authorization": ""})
    assert refused.headers["access-control-expose-headers"] == "Runwatch-Reason"
    for response in (preflight, refused):
        assert response.headers["access-control-allow-origin"] == SHOP
    other = web.options(WHO, headers={"origin": f"{SHOP}.evil", **asking})
    assert other.status_code == 403
    assert "--http-origin" in other.json()["message"]


@pytest.mark.parametrize(
    "text", ["*", "null", "shop.example", "https://*.example", f"{SHOP}/cart", f"{SHOP}:port"]
)
def test_what_is_no_origin_is_refused(text):
    with pytest.raises(SetupError, match="a scheme and a host"):
        Origins([text])


def test_health_needs_no_token(site):
    with Web(site.url) as web:
        assert web.get("/healthz").json() == {"status": "SERVING"}
        assert web.head("/healthz").status_code == 200


@pytest.mark.slow
def test_files_have_types_tags_and_a_policy_and_no_path_leads_out(start_site, tmp_path):
    (tmp_path / "files/views").mkdir(parents=True)
    types = {"index.html": "text/html", "views/a.js": "text/javascript", "a.css": "text/css"}
    for name in types:
        (tmp_path / "files" / name).write_text(name)
    site = start_site(command=tuned(dashboard=tmp_path / "files"))
    site.issue()
    with Web(site.url) as web:
        for name, kind in types.items():
            response = web.get(name.removesuffix("index.html"), headers={"origin": SHOP})
            assert (response.text, response.headers["cache-control"]) == (name, "no-cache")
            assert response.headers["content-type"] == f"{kind}; charset=utf-8"
            assert response.headers["referrer-policy"] == "no-referrer"
            assert "script-src 'self';" in response.headers["content-security-policy"]
            known = {"if-none-match": f"W/{response.headers['etag']}"}
            assert web.get(name, headers=known).status_code == 304
        assert web.get("/", headers=known).status_code == 200
        for path in ("/views", "/%2e%2e/runwatch.db", "/%00"):
            assert web.get(path).status_code == 404

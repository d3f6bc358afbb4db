import http.client
import json
from contextlib import closing

import pytest

from threadkeep._server.guard import MAX_BODY, MAX_NESTING

TOKEN = "s3cret-token"
PATH = "/v1/chat/completions"
HI = {"model": "m", "messages": [{"role": "user", "content": "你好"}]}


@pytest.fixture
def guarded(serve, scripted):
    return serve(upstream=scripted.url, token=TOKEN)


def test_the_token_guards_every_route_but_health(guarded, scripted):
    assert guarded.get("/health").json() == {"status": "ok"}
    for path in ("/", "/openapi.json", "/api/users", "/v1/models", "/health/", "/nowhere"):
        response = guarded.get(path)
        assert (response.status_code, response.json()["error"]["type"]) == (401, "authentication_error")
        assert response.headers["www-authenticate"].startswith("Basic")
    assert scripted.requests == []


@pytest.mark.parametrize("wrong", ["", f"Bearer {TOKEN}x", f"Bearer x:{TOKEN}", "Basic !", "Basic 密".encode(), TOKEN])
def test_a_wrong_token_is_refused(guarded, wrong):
    assert (
        guarded.get("/v1/models", headers={"Authorization": wrong, "X-Threadkeep-Token": wrong[1:]}).status_code == 401
    )


@pytest.mark.parametrize(
    ("sent", "forwarded"),
    [
        ({"headers": {"X-Threadkeep-Token": TOKEN, "Authorization": "Bearer sk-1"}}, "Bearer sk-1"),
        ({"headers": {"X-Threadkeep-Token": TOKEN, "Authorization": f"Bearer {TOKEN}"}}, None),
        ({"headers": {"Authorization": f"Bearer {TOKEN}"}}, None),
        ({"headers": {"Authorization": f"Bearer {TOKEN}:sk:1"}}, "Bearer sk:1"),
        ({"auth": ("anyone", TOKEN)}, None),
    ],
)
def test_the_token_opens_the_server_and_never_goes_upstream(guarded, scripted, sent, forwarded):
    assert guarded.post(PATH, json=HI, **sent).status_code == 200
    assert scripted.requests[0].headers.get("authorization") == forwarded
    assert TOKEN not in str(scripted.requests[0])


def test_only_a_loopback_name_is_served_without_a_token(proxy, guarded):
    for host in ("localhost", "LOCALHOST:1", "[::1]:8000", "127.0.0.1"):
        assert proxy.get("/health", headers={"Host": host}).status_code == 200
    for host in (
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example:80",
        "localhost:80@other.example",
    ):
        assert proxy.get("/health", headers={"Host": host}).status_code == 403
    assert guarded.get("/v1/models", headers={"Host": "memory.example", "X-Threadkeep-Token": TOKEN}).status_code == 200


def test_other_web_pages_are_refused_even_with_the_browsers_login(proxy, guarded, scripted):
    origins = [{"Origin": origin} for origin in ("https://other.example", "null", "http://127.0.0.1:1")]
    for headers in [*origins, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}]:
        assert proxy.post(PATH, json=HI, headers=headers).status_code == 403
        assert guarded.get("/v1/models", headers=headers, auth=("", TOKEN)).status_code == 403
    assert scripted.requests == []


def test_the_servers_own_page_may_call_it_and_be_linked_to(proxy):
    own = {"Origin": str(proxy.base_url), "Sec-Fetch-Site": "same-origin"}
    assert proxy.post(PATH, json=HI, headers=own).status_code == 200
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert proxy.get("/", headers=link).status_code != 403
    assert proxy.get("/", headers=link | {"Sec-Fetch-Dest": "iframe"}).status_code == 403


def test_a_body_said_to_be_too_large_is_refused_unread(proxy):
    with closing(http.client.HTTPConnection(proxy.base_url.host, proxy.base_url.port)) as connection:
        connection.request("POST", PATH, headers={"Content-Length": MAX_BODY + 1})
        assert connection.getresponse().status == 413


def test_a_chunked_body_has_the_same_limit(proxy):
    response = proxy.post(PATH, content=iter([b" " * MAX_BODY, b" "]))
    assert response.status_code == 413
    assert "32 MiB" in response.text


def test_nesting_is_limited_and_brackets_in_text_do_not_count(proxy):
    deep = json.loads("[" * (MAX_NESTING - 1) + "]" * (MAX_NESTING - 1))
    text = {"a": "\\", "b": '"' + "[{" * 500}
    assert proxy.post(PATH, json=HI | text | {"deep": deep}).status_code == 200
    assert "nested" in proxy.post(PATH, json=HI | text | {"deep": [deep]}).json()["error"]["message"]


def test_the_document_is_served_and_no_page_from_a_cdn(proxy):
    assert "/health" in proxy.get("/openapi.json").json()["paths"]
    assert [proxy.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]

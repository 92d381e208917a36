"""What is served without a key, and under which policy."""

import pytest

from tests.server.live import in_thread


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with in_thread(tmp_path_factory.mktemp("data"), api_key="a-long-enough-test-key") as live:
        yield live.http


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_documents_may_load_only_from_their_server(http, path):
    reply = http.get(path)
    policy = reply.headers["content-security-policy"]
    assert reply.status_code == 200
    assert policy.startswith("default-src 'none'")
    assert not any(word in policy for word in ("unsafe", "http", "*"))


def test_a_file_is_sent_again_only_if_it_changed(http):
    first = http.get("/static/plotly.js")
    again = http.get("/static/plotly.js", headers={"If-None-Match": first.headers["etag"]})
    assert (first.status_code, again.status_code) == (200, 304)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/openapi.json", 401),
        ("/v1/models", 401),
        ("/docs/x", 401),
        ("/static/..%2Fkeys.py", 401),
        ("/static/keys.py", 404),
        ("/static/index.html", 404),  # it would lack its policy
    ],
)
def test_nothing_else_is_open(http, path, status):
    assert http.get(path).status_code == status

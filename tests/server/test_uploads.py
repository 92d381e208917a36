import time

import httpx
import pytest
from polars.testing import assert_frame_equal

from lookalike import Client, Model
from lookalike.errors import StorageError, TooLargeError, UnreachableError
from lookalike.server import uploads
from tests.bars import STATES, bars
from tests.server.live import PLAIN_HTTP, in_thread


def piece(live, upload, offset, size, content):
    return live.http.put(f"/v1/uploads/{upload}?offset={offset}&size={size}", content=content)


class Cutting(httpx.HTTPTransport):
    """Loses the replies to the requests with these numbers."""

    def __init__(self, lost):
        super().__init__(verify=False)
        self.lost, self.sent = lost, 0

    def handle_request(self, request):
        reply = super().handle_request(request)
        self.sent += 1
        if self.sent in self.lost:
            reply.close()
            raise httpx.ReadError("cut")
        return reply


def cut_client(live, lost):
    return Client(live.url, piece_bytes=1000, transport=Cutting(lost), mounts=None, **PLAIN_HTTP)


def test_frames_and_files_larger_than_a_body_arrive_as_one_write(tmp_path):
    with in_thread(tmp_path, max_body_bytes=1000) as live, cut_client(live, {2}) as client:
        assert client.upload("b", bars()[:300], time="Date").revision == 1
        assert client.append("b", bars()[300:].write_csv().encode()).revision == 2
        assert_frame_equal(client.rows("b"), Model(**STATES).fit(bars(), time="Date").rows())


def test_a_failure_midway_leaves_the_dataset_as_it_was(server, monkeypatch):
    monkeypatch.setattr("lookalike.client.calls._WAITS", ())
    before = server.client.upload("b", bars(5), time="Date")
    with cut_client(server, {3}) as client, pytest.raises(UnreachableError):
        client.upload("b", bars(), time="Date", replace=True)
    assert server.client.datasets() == [before]


def test_an_upload_is_written_only_whole_and_only_once(server):
    def write(**options):
        return server.http.put("/v1/datasets/a?upload=u", **options).status_code

    assert piece(server, "u", 0, 6, b"x\n1").status_code == 204
    for offset, size, content in ((4, 6, b"2\n"), (3, 6, b"\n2\n3"), (3, 7, b"\n")):
        assert piece(server, "u", offset, size, content).status_code == 409
    assert write() == 409
    assert piece(server, "u", 3, 6, b"\n2\n").status_code == 204
    assert [write(content=b"x"), write(), write()] == [413, 200, 404]
    assert server.client.rows("a")["x"].to_list() == [1, 2]


def test_an_upload_that_fills_the_disk_is_dropped(server, monkeypatch):
    def full(*_):
        raise StorageError("No space left on device.")

    piece(server, "u", 0, 6, b"x")
    monkeypatch.setattr(uploads._Upload, "write", full)
    assert [piece(server, "u", 1, 6, b"x").status_code for _ in range(2)] == [507, 404]


def test_uploads_are_limited_and_an_abandoned_one_makes_room(tmp_path, monkeypatch):
    with in_thread(tmp_path, max_decoded_bytes=2000, max_staged_bytes=3000) as live:
        with cut_client(live, ()) as client, pytest.raises(TooLargeError, match="DECODED_BYTES"):
            client.upload("b", bars())
        assert piece(live, "u", 0, 2000, b"x").status_code == 204
        assert piece(live, "v", 0, 2000, b"x").status_code == 503
        monkeypatch.setattr(uploads, "_IDLE_SECONDS", 0.01)
        piece(live, "u", 1, 2000, b"x")
        time.sleep(0.05)
        assert piece(live, "u", 2, 2000, b"x").status_code == 404
        assert piece(live, "v", 0, 2000, b"x").status_code == 204

"""Downloads from a server on loopback that breaks off, falls silent or changes its file."""

import pytest
import requests

from shiftbench.core.errors import InputError
from shiftbench.datasets.sources import tfds_process

pytestmark = pytest.mark.tensorflow

BLOCK = 2**14


@pytest.fixture
def content(mirror, random):
    content = random.bytes(10 * BLOCK)
    (mirror.root / "file").write_bytes(content)
    return content


@pytest.fixture
def fetch(mirror, tmp_path):
    from shiftbench.datasets.sources.tfds_download import fetch

    (tmp_path / "into").mkdir()
    return lambda: fetch(f"{mirror.url}/file", tmp_path / "into", lambda _: None).read_bytes()


@pytest.mark.parametrize("silent", [False, True])
def test_a_transfer_that_breaks_off_is_continued(mirror, content, fetch, silent, monkeypatch):
    monkeypatch.setenv("SHIFTBENCH_DOWNLOAD_TIMEOUT", "1")
    mirror.limit, mirror.silent = 4 * BLOCK, silent
    assert fetch() == content
    assert [start for _, start in mirror.asked if start] == [4 * BLOCK, 8 * BLOCK]


@pytest.mark.parametrize("server", ["the same", "without ranges", "with a new file"])
def test_a_later_call_continues_where_that_is_safe(mirror, content, fetch, server):
    mirror.end = 3 * BLOCK
    with pytest.raises(requests.RequestException):
        fetch()
    mirror.end, mirror.ranges = None, server != "without ranges"
    if server == "with a new file":
        content = content[::-1]
        (mirror.root / "file").write_bytes(content)
    assert fetch() == content
    assert mirror.asked[-1] == ("/file", 3 * BLOCK if server == "the same" else 0)


@pytest.mark.parametrize("given", ["soon", "0", "-1", "nan", "inf"])
def test_the_time_limit_is_checked(given, monkeypatch):
    monkeypatch.setenv("SHIFTBENCH_DOWNLOAD_TIMEOUT", given)
    with pytest.raises(InputError, match="SHIFTBENCH_DOWNLOAD_TIMEOUT must be seconds"):
        tfds_process.timeout()

import pytest
from mirror.server import serving


@pytest.fixture
def mirror(tmp_path_factory, monkeypatch):
    """An empty server on loopback, which gets every request of TFDS's worker."""
    with serving(tmp_path_factory.mktemp("mirror")) as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server

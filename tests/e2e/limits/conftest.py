import pytest

from rig.release import LINUX


@pytest.fixture(scope="module")
def binary(release, tmp_path_factory):
    """The caps are for what is shipped. A debug build takes twenty times as long."""
    return release.unpack_binary(LINUX, tmp_path_factory.mktemp("shipped"))

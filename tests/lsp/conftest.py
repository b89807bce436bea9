import pytest

from harness.editor import Editor


@pytest.fixture
def folder(tmp_path):
    """Its name needs escapes in a URI."""
    path = tmp_path / "my prötocols #1"
    path.mkdir()
    return path


@pytest.fixture
def editor(own, folder):
    return own(Editor(folder))

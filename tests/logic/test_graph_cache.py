import pytest

from router_bls.ocr.engines.cache import cached


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "router-bls" / "graphs"


def test_a_graph_is_made_once_for_its_ingredients(folder):
    assert cached([b"a", b"bc"], lambda: b"first") == b"first"
    assert cached([b"a", b"bc"], lambda: b"second") == b"first"
    assert cached([b"ab", b"c"], lambda: b"other") == b"other"


@pytest.mark.parametrize("spoil", [lambda data: data[:-1], lambda _: b"", bytes.swapcase])
def test_a_damaged_file_is_made_again(folder, spoil):
    cached([b"a"], lambda: b"first")
    [file] = folder.iterdir()
    file.write_bytes(spoil(file.read_bytes()))
    assert cached([b"a"], lambda: b"second") == cached([b"a"], lambda: b"third") == b"second"


def test_a_folder_that_cannot_be_written_is_done_without(folder):
    folder.parent.write_text("in the way")
    assert cached([b"a"], lambda: b"first") == b"first"


def test_old_files_make_room(folder):
    for number in range(40):
        cached([bytes(number)], lambda: b"graph")
    assert len(list(folder.iterdir())) == 32

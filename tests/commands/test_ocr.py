import json

from PIL import Image, ImageColor

from router_bls.launcher.settings import Ports
from router_bls.ocr.draw import COLOURS
from tests.support.pages import SAMPLE_LINES, page
from tests.support.paths import SAMPLE
from tests.support.servers import run


def test_text_and_a_drawing_coloured_by_model(ocr_server, tmp_path):
    options = "--url", ocr_server.url, "--models", "ocr_en,ocr_zh"
    done = run("ocr", SAMPLE, *options, "--draw", tmp_path)
    assert done.stdout.splitlines() == SAMPLE_LINES
    chinese_column = Image.open(tmp_path / "sample.boxes.png").crop((560, 140, 1000, 360))
    colours = {colour for _, colour in chinese_column.getcolors()}
    assert [ImageColor.getrgb(colour) in colours for colour in COLOURS[:2]] == [False, True]


def test_a_folder_as_json_with_one_bad_file(ocr_server, tmp_path):
    files = {
        "a.png": page("First page"),
        "b\n.png": b"junk",
        "c 文.png": page("Last page"),
        ".x": b"",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    done = run("ocr", tmp_path, "--url", ocr_server.url, "--json")
    first, bad, last = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, first["text"], last["text"]) == (1, "First page", "Last page")
    assert last["file"] == str(tmp_path / "c 文.png")
    assert "not an image" in bad["error"]
    assert len(done.stderr.splitlines()) == 1


def test_what_would_fail_every_file_is_said_once(ocr_server):
    cases = {
        "the nearest is 'ocr_en'": ["--models", "ocr_ne"],
        "unknown name 'x'": ["--models", "x", "--url", ocr_server.url],
        "no Triton server is answering": ["--url", f"127.0.0.1:{Ports.free().grpc}"],
    }
    for cause, options in cases.items():
        done = run("ocr", SAMPLE, SAMPLE, *options)
        [line] = done.stderr.splitlines()
        assert (done.returncode, cause in line) == (1, True)

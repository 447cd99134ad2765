"""The console in headless Chromium, in front of real servers."""

import urllib.error
import urllib.request
from contextlib import contextmanager, suppress

import pytest
from tritonclient.utils import InferenceServerException

from router_bls.launcher.settings import Ports
from tests.support import servers, toys
from tests.support.pages import CHINESE, SAMPLE_LINES, encode, page, render
from tests.support.paths import SAMPLE, tool

pytestmark = pytest.mark.large
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)


def status_of(url, data=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


@contextmanager
def console(server, *options):
    port = Ports.free().http
    where = "--url", server.url, "--metrics", server.metrics_url, "--routes", server.routes
    with servers.beside("console", "--port", port, *where, *options) as process:
        url = f"http://127.0.0.1:{port}/"
        servers.wait_for(lambda: process.poll() is not None or status_of(url))
        assert process.poll() is None, process.stderr.read()
        yield url


@pytest.fixture
def tab():
    """It fails on a script's error, and on a request to anywhere but the console."""
    program, faults = tool("chromium-headless-shell", "chromium"), []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        tab = browser.new_page()
        tab.on("pageerror", faults.append)
        tab.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield tab
    assert faults == []


def drop(tab, data):
    files = tab.evaluate_handle(
        """bytes => {
            const files = new DataTransfer();
            files.items.add(new File([new Uint8Array(bytes)], "<b>page"));
            return files;
        }""",
        list(data),
    )
    tab.dispatch_event("#drop", "drop", {"dataTransfer": files})


def test_a_page_is_read_by_keyboard_with_its_winners_readings_and_calls(ocr_server, tab):
    with console(ocr_server) as url:
        tab.goto(url)
        expect(tab.get_by_role("checkbox")).to_have_count(4)
        for key in ("Tab",) * 5 + ("Space", "Tab", "Space", "Shift+Tab", "Shift+Tab"):
            tab.keyboard.press(key)
        with tab.expect_file_chooser() as chooser:
            tab.keyboard.press("Space")
        chooser.value.set_files(SAMPLE)
        expect(tab.locator("#lines summary")).to_have_text(SAMPLE_LINES)
        colours = tab.locator("#boxes polygon").evaluate_all(
            "boxes => boxes.map(box => getComputedStyle(box).stroke)"
        )
        assert (len(colours), len(set(colours))) == (10, 2)
        assert sorted(tab.locator("#timeline b").all_inner_texts()) == ["ocr_en:1", "ocr_zh:1"]

        tab.locator("#lines summary", has_text=CHINESE[0]).press("Enter")
        expect(tab.locator("details[open] li")).to_have_count(2)
        expect(tab.locator("details[open] li", has_text="ocr_zh")).to_contain_text(CHINESE[0])
        expect(tab.locator("#boxes .chosen")).to_have_count(1)
        tab.set_viewport_size({"width": 360, "height": 740})
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_text_stays_text_a_bad_file_is_named_and_a_pdf_has_pages(ocr_server, tab):
    with console(ocr_server) as url:
        tab.goto(url)
        drop(tab, page("<u>green tea</u>"))
        expect(tab.locator("#lines summary")).to_have_text(["<u>green tea</u>"])
        expect(tab.locator("#file-name")).to_have_text("<b>page")

        drop(tab, b"no picture")
        expect(tab.locator("#outcome.bad")).to_contain_text("not")
        expect(tab.locator("#result")).to_be_hidden()

        more = {"save_all": True, "append_images": [render(["the second page"])]}
        drop(tab, encode(render(["the first page"]), "PDF", **more))
        expect(tab.locator("#lines summary")).to_have_text(["the first page"])
        tab.select_option("#page-number", "2")
        expect(tab.locator("#lines summary")).to_have_text(["the second page"])


def test_the_tree_and_the_arms_follow_live_traffic(toy_server, tab):
    def ask():
        for route in ("test", "steady"):
            with suppress(InferenceServerException):
                toys.ask(toy_server, models=route)

    toy_server.set_routes(toys.routes(a="{model: a}"))
    with console(toy_server) as url:
        tab.goto(url)
        expect(tab.locator("#charts")).to_contain_text("no split or shadow")
        watched = "{serve: {model: a}, shadow: b, compare: [Y]}"
        named = {"b": "{model: b}", "_old": watched, "test": "{split: {_old: 1, b: 0}}"}
        steady = "{fallback: [{model: c, breaker: {cooldown_ms: 59000}}, b]}"  # its own breaker
        toy_server.set_routes(toys.routes(**named, steady=steady))
        with toys.making(toy_server, "c", "fail"), servers.traffic(ask):
            expect(tab.locator("#tree tr:has(.breaker.open)")).to_contain_text("100%")
            for label in ("Share now: _old 100%, b 0%", "Errors now: _old 0%", "now: shadow 100%"):
                expect(tab.get_by_label(label)).to_be_visible()
        expect(tab.locator("#problems")).to_be_empty()


def test_other_origins_and_names_are_refused(toy_server):
    with console(toy_server) as url:
        assert status_of(f"{url}api/state", Origin=url[:-1]) == 200
        assert status_of(f"{url}api/read", b"x", Origin="http://elsewhere.example") == 403
        assert status_of(f"{url}api/read", b"x", Origin="null") == 403
        assert status_of(f"{url}api/state", Sec_Fetch_Site="cross-site") == 403
        assert status_of(f"{url}api/state", Host="elsewhere.example") == 403


def test_past_loopback_a_token_is_needed(toy_server, tab):
    assert "needs --console-token" in servers.run("console", "--host=0.0.0.0").stderr
    with console(toy_server, "--console-token=sesame-1234") as url:
        assert status_of(f"{url}api/state") == 401
        tab.goto(url)
        tab.fill("#token", "barley")
        tab.keyboard.press("Enter")
        expect(tab.locator("#problems")).to_have_text("That is not the token.")
        tab.fill("#token", "sesame-1234")
        tab.keyboard.press("Enter")
        expect(tab.locator("#status")).to_contain_text("1 replica")

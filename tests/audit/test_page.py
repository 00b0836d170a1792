"""The HTML review, in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.audit_logs import busy_night, control, decision, lift, reason, text_of
from webhook.audit.review import page as review_page
from webhook.cli import audit

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert program, "these tests need chromium or google-chrome on PATH"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    log, html = tmp_path / "audit.log", tmp_path / "review.html"
    requests, complaints, pages = [], [], []

    def open_review(entries, **options):
        log.write_text(text_of(entries), encoding="utf-8")
        audit.audit([str(log)], html=html)
        pages.append(page := browser.new_page(**options))
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(html.as_uri())
        return page

    yield open_review
    for page in pages:
        page.close()
    assert set(requests) == {html.as_uri()}
    assert complaints == []


def luminance(colour):
    red, green, blue = (((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)[:3])
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_the_timeline_is_to_scale_and_trouble_comes_first(show):
    page = show(busy_night())
    assert page.locator(".drain h3").all_inner_texts() == ["n2", "n1"]
    assert "Annotate the pod" in page.locator("#drain-1").inner_text()
    lane = page.locator("#drain-2 .lane", has_text="shop/web-1")
    track, bar, dot = (lane.locator(part).bounding_box() for part in (".track", ".bar", ".dot"))
    assert bar["x"] == pytest.approx(track["x"], abs=1)
    assert bar["width"] == pytest.approx(track["width"] * 30 / 65, abs=1)
    assert dot["x"] + dot["width"] / 2 == pytest.approx(track["x"] + track["width"] * 30.5 / 65, abs=1)
    page.locator("#drain-2 summary").click()
    assert not lane.is_visible()
    for link in page.locator("a[href]").all():
        assert page.locator(link.get_attribute("href")).count() == 1


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 400)])
def test_all_text_is_readable(show, scheme, width):
    page = show(busy_night(), color_scheme=scheme, viewport={"width": width, "height": 800})
    grounds = page.eval_on_selector_all("body, .card", "all => all.map(e => getComputedStyle(e).backgroundColor)")
    inks = page.eval_on_selector_all("body *", "all => all.map(e => getComputedStyle(e).color)")
    for ground in map(luminance, set(grounds)):
        assert (ground > 0.5) == (scheme == "light")
        for ink in map(luminance, set(inks)):
            assert (max(ink, ground) + 0.05) / (min(ink, ground) + 0.05) >= 4.5
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_foreign_text_stays_text(show):
    text = "\"'></title><img src=x><script>document.write('ran')</script>{{ 7*7 }}"
    fields = dict.fromkeys(["user", "node", "workload", "namespace", "cluster"], text)
    refusal = decision(0, text, "hold", reasons=[reason(text, remedy=text)], liftedBy=[lift(text, text)], **fields)
    page = show([refusal, control(0, "freeze", reason=text, cluster=text)])
    assert page.locator("img, script").count() == 0
    assert page.locator("h3").inner_text() == text
    assert text in page.title()
    assert text in page.locator(".drain .bar").get_attribute("title")


def test_a_page_that_leaves_things_out_says_so(show, monkeypatch):
    monkeypatch.setattr(review_page, "MOST_TIMELINES", 1)
    monkeypatch.setattr(review_page, "MOST_ROWS", 2)
    text = show(busy_night()).inner_text("main")
    assert "1 of 2 drains" in text
    assert "The first 2 of 3" in text


def test_an_empty_log_makes_a_page(show):
    assert "No drains." in show([]).inner_text("main")

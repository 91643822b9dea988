import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import running_app
from tests.servers import program
from tests.test_dashboard import login_link

MARKUP = "<img src=x><b id=injected>bold</b>"

JOBS = """
@jobd.job(tries=1)
def charge(order):
    if not os.path.exists("mended"):
        raise ConnectionError("the gateway is down")

@jobd.job(tries=1)
def echo(text):
    raise ValueError(text)
"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_app(tmp_path_factory, JOBS) as app, login_link(app, "--prefix", "/jobd") as link:
        app.link, app.url = link, link.partition("login")[0]
        yield app


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(chromium, site):
    with chromium.new_page() as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))
        yield page
        assert not faults


def test_log_in_find_a_failure_retry_it_and_see_it_succeed(site, page):
    site.wait_failed(site.dispatch("charge", "order-4711"))
    page.goto(site.url + "failed")
    assert "gateway" not in page.content()
    page.get_by_label("Token").fill(site.link.partition("token=")[2])
    page.keyboard.press("Enter")
    page.get_by_role("navigation", name="Pages").get_by_role("link", name="Failed").click()
    page.wait_for_url("**/failed")
    page.keyboard.press("/")
    page.keyboard.type("order-4711\n")
    page.get_by_role("link", name="jobs.charge").click()
    expect(page.locator("details")).to_contain_text('raise ConnectionError("the gateway is down")')
    site.open("mended")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("header .pill")).to_have_text("completed")

    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login")
    assert page.goto(site.url + "completed").status == 401
    assert "charge" not in page.content()


def test_markup_in_names_arguments_and_errors_shows_as_text(site, page):
    failed = site.wait_failed(site.dispatch("echo", MARKUP))
    named = site.dispatch(MARKUP.replace(" ", "/"), options={"delay": 3600})
    page.goto(site.link)
    for path in ["", "failed", "failed?search=" + MARKUP, f"job/{failed['id']}", "waiting", f"job/{named}"]:
        page.goto(site.url + path)
        expect(page.locator("main")).to_contain_text("bold</b>")
        assert page.locator("#injected, main img").count() == 0


def test_a_refresh_keeps_focus_typing_scroll_and_theme(site, page):
    site.dispatch_each("filler", range(30), delay=3600)
    page.clock.install()
    page.goto(site.link)
    page.get_by_role("button", name="Theme").click()
    page.goto(site.url + "waiting")
    page.get_by_role("searchbox").fill("half a wo")
    page.evaluate("scrollTo(0, 40)")
    site.dispatch("later", options={"delay": 3600})
    page.clock.fast_forward(3000)
    expect(page.get_by_role("link", name="jobs.later")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("half a wo")
    assert page.evaluate("scrollY") == 40
    expect(page.locator("html")).to_have_css("color-scheme", "dark")

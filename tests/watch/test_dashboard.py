import msgspec
import pytest
from playwright.sync_api import expect

from peerloom.connectors.watch.views import GRAPH_PEERS, PAGE_ROWS
from peerloom.schemas.records import LinkSummary
from peerloom.simulation.network import Network
from support.browser import chromium, visit
from support.watch import WatchedNetwork, batch, ring

pytestmark = pytest.mark.program("chromium")

MARKUP = "<img src=x onerror=alert(1)> & <b>bold</b>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def watched():
    watched = WatchedNetwork(ring(Network(), "abcde"))
    watched.sample(batch(0, 0))
    for number in range(5):
        watched.network.call("send", peer="a", text=f"message {number}")
        watched.network.settle()
    watched.sample(batch(1, 5, 5))
    return watched


def links(page, kind):
    return page.locator(f".graph > svg line.{kind}")


def test_the_overview_charts_the_site_and_redraws_the_tree_as_it_heals(browser, watched):
    with watched.served() as url, visit(browser, url) as page:
        expect(page.locator(".chart canvas")).to_have_count(3)
        rate = page.locator(".u-series", has_text="deliveries").locator(".u-value")
        expect(rate).to_have_text(f"{round(watched.monitor.overview['delivery_rate'], 1):g}")
        expect(links(page, "eager")).to_have_count(4)
        expect(links(page, "lazy")).to_have_text(["c@sim – d@sim: lazy"])
        dashes = "line => getComputedStyle(line).strokeDasharray"
        assert links(page, "eager").first.evaluate(dashes) == "none"
        assert links(page, "lazy").first.evaluate(dashes) != "none"

        watched.network.call("pause", peer="b")
        watched.network.call("send", peer="a", text="the long way round")
        watched.network.run_for(300_000)
        watched.sample()
        expect(links(page, "down")).to_have_text(["a@sim – b@sim: down", "b@sim – c@sim: down"])
        expect(links(page, "eager").filter(has_text="c@sim – d@sim")).to_have_count(1)
        expect(page.locator(".tile", has_text="Peers")).to_contain_text("1 paused")

        watched.ready = False
        expect(page.get_by_role("status")).to_have_text("the query is not running")


def test_every_page_shows_users_text_as_text_behind_a_token(browser, watched):
    network, token = watched.network, "0123456789abcdef"
    network.call("send", peer="a", text=f"{MARKUP}\u202e")
    for peer in "ab":
        network.call("join", channel=MARKUP, peer=peer)
    network.call("send", channel=MARKUP, peer="a", text=MARKUP)
    network.submit(MARKUP, peer=MARKUP)
    network.run_for(5000)
    watched.sample()
    login = {"username": "", "password": token}
    with watched.served(token) as url, visit(browser, url, http_credentials=login) as page:
        injected = page.locator("main img, main td b")
        page.locator(".graph a", has_text="c: caught up").locator("circle").click()
        newest = page.locator("#messages tbody tr").first.locator("td")
        expect(newest).to_contain_text(["ebt", "a", f"{MARKUP}\\u202e"])
        feed = network.summary("peer/a").protocols["ebt"]["feed"]
        clock = page.locator("#insides tr", has_text=feed).first
        expect(clock.locator("td").nth(1)).to_have_text("6")
        expect(injected).to_have_count(0)

        page.get_by_role("link", name="Channels").click()
        expect(page.locator("tbody td")).to_contain_text([MARKUP, "synced", "2 of 2"])
        page.get_by_role("link", name=MARKUP).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
        expect(page.locator("#messages tbody td").last).to_have_text(MARKUP)
        expect(page.locator("#insides")).to_contain_text("outgoing")
        expect(injected).to_have_count(0)

        page.get_by_role("link", name="Dead letters").click()
        expect(page.locator("#letters td")).to_contain_text([MARKUP, "unknown_op", MARKUP])
        expect(injected).to_have_count(0)

        page.goto(f"{url}/#peer?name=nobody")
        expect(page.get_by_role("alert").first).to_have_text("there is no peer 'nobody'")


def test_ten_thousand_peers_are_paged_searched_and_drawn_in_part(browser, watched):
    model = watched.summaries["peer/a"]
    for number in range(10_000):
        remotes = (f"p{(number + step) % 10_000}@sim" for step in (-100, -1, 1, 100))
        watched.summaries[f"peer/p{number}"] = msgspec.structs.replace(
            model,
            name=f"p{number}",
            paused=number == 7777,
            links=[LinkSummary("ebt", remote, "up", 0) for remote in remotes],
        )
    watched.sample()
    with watched.served() as url, visit(browser, url) as page:
        expect(page.locator(".graph circle")).to_have_count(GRAPH_PEERS)
        expect(page.locator(".key")).to_contain_text(f"{GRAPH_PEERS} of 10,005 linked peers")
        page.get_by_label("Around peer").fill("p7777")
        page.keyboard.press("Enter")
        expect(links(page, "down")).to_have_count(4)

        page.get_by_role("link", name="Peers", exact=True).click()
        rows = page.locator("tbody tr")
        expect(rows).to_have_count(PAGE_ROWS)
        expect(rows.first).to_contain_text("p7777paused")
        page.get_by_role("button", name="Next").click()
        expect(page.locator(".bar")).to_contain_text("51–100 of 10,005")
        page.get_by_label("Find a peer").fill("P999")
        expect(rows).to_have_count(11)

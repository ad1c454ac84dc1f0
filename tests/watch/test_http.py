import httpx
import pytest

from peerloom.connectors.http_token import read_token, site_token
from peerloom.deploy.scaffold import init_site
from peerloom.schemas.errors import UsageError
from peerloom.simulation.network import Network
from support.stack import run_cli
from support.watch import WatchedNetwork, ring

TOKEN = "correct-horse:battery-staple"
GUARDED = ("/", "/main.js", "/metrics", "/api/top", "/api/dead", "/api/list?kind=peer")


@pytest.fixture
def watched():
    watched = WatchedNetwork(ring(Network(), "abc"))
    watched.sample()
    return watched


@pytest.fixture
def http():
    with httpx.Client(trust_env=False) as client:
        yield client


def test_with_a_token_only_the_probes_are_open(watched, http):
    wrong = ("", "Bearer", f"Bearer {TOKEN}x", "Basic !", TOKEN, "Bearer é".encode())
    with watched.served(TOKEN) as url:
        for path in GUARDED:
            for header in wrong:
                assert http.get(url + path, headers={"Authorization": header}).status_code == 401
            assert http.get(url + path, headers={"Authorization": f"Bearer {TOKEN}"}).is_success
            assert http.get(url + path, auth=("anyone", TOKEN)).is_success
        assert http.get(f"{url}/healthz").is_success and http.get(f"{url}/readyz").is_success


def test_without_a_token_only_the_names_of_loopback_are_answered(watched, http):
    hosts = {"localhost:1": 200, "[::1]:1": 200, "example.test": 403, "[": 403, "": 403}
    with watched.served() as url:
        for host, status in hosts.items():
            assert http.get(f"{url}/api/top", headers={"Host": host}).status_code == status


def test_nothing_can_be_changed_and_bad_requests_are_named(watched, http):
    with watched.served() as url:
        for path in GUARDED:
            for method in ("POST", "PUT", "DELETE"):
                assert http.request(method, url + path).status_code == 405
        missing = http.get(f"{url}/api/inspect?kind=peer&name=nobody")
        assert (missing.status_code, missing.json()["detail"]) == (404, "there is no peer 'nobody'")
        assert http.get(f"{url}/api/list?kind=peer&start=-1").status_code == 422


def test_the_probes_tell_starting_from_running_from_dead(http):
    watched = WatchedNetwork(Network())
    with watched.served() as url:
        assert "still starting" in http.get(f"{url}/api/top").json()["detail"]
        for watched.alive, watched.ready in ((True, False), (True, True), (False, False)):
            assert http.get(f"{url}/healthz").status_code == (200 if watched.alive else 503)
            assert http.get(f"{url}/readyz").status_code == (200 if watched.ready else 503)


def test_a_site_is_not_started_beyond_loopback_without_a_token(tmp_path):
    config = init_site(tmp_path / "peerloom.toml", text='site = "x"\nhttp.host = "0.0.0.0"\n')
    assert "needs http.token_file" in run_cli("up", "--dir", tmp_path, expect=2).err
    config.settings.http.token_file = "token"
    with pytest.raises(UsageError, match="cannot read the token file"):
        site_token(config)
    (tmp_path / "token").write_text(TOKEN)
    assert site_token(config) == TOKEN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_file_may_come_from_any_editor(tmp_path, encoding):
    path = tmp_path / "token"
    path.write_bytes(f"\r\n{TOKEN}\r\n".encode(encoding))
    assert read_token(path) == TOKEN
    for text in ("", "short", f"{TOKEN}\n{TOKEN}", "é" * 20):
        path.write_bytes(text.encode(encoding))
        with pytest.raises(UsageError, match="must hold one token"):
            read_token(path)

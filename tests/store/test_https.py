from urllib.parse import quote

import pytest

from tests.support.clickhouse import PASSWORD, Front
from tests.support.orders import AGENT, SCENARIO, expected_windows, orders, stored_windows
from tests.support.servers import Authority


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("https")
    authority = Authority(folder)
    front = Front(folder / "server", authority.issue("server"))
    front.start()
    yield front.url, authority.ca
    front.stop()


pytestmark = pytest.mark.xdist_group("https")


def test_a_server_is_reached_over_https_with_a_password(project, server):
    url, ca = server
    project.environment["PW"] = PASSWORD
    project.write("my certs/ca.pem", ca.read_bytes())
    project.configure(SCENARIO, AGENT, store=f"{url}?ca=my certs/ca.pem")
    project.replay(events := list(orders(200)), "--run", "a")
    assert stored_windows(project, "a") == expected_windows(events)


@pytest.mark.parametrize(
    ("password", "query", "code", "words"),
    [
        ("hunter2", "?ca=ca.pem", 1, "Authentication failed"),
        (PASSWORD, "", 1, "TLS failed (unable to get local issuer certificate)"),
        (PASSWORD, "?ca=missing.pem", 1, "missing.pem"),
    ],
)
def test_a_refusal_is_explained_without_the_password(project, server, password, query, code, words):
    url, ca = server
    project.environment["PW"] = password
    project.write("ca.pem", ca.read_bytes())
    project.configure(SCENARIO, AGENT, store=url + query)
    done = project.run("check", code=code)
    assert words in (text := done.stdout + done.stderr)
    assert password not in text
    assert quote(password, safe="") not in text

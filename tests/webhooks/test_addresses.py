"""Webhooks reach no private address unless the operator allows it."""

import pytest

from runwatch import InvalidField, LimitExceeded
from runwatch_server.features.webhooks.addresses import AddressPolicy
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.receivers import FLAGS
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "address",
    [
        "10.0.0.1",
        "172.16.0.1",
        "192.168.0.1",
        "169.254.1.1",
        "fe80::1",
        "fc00::1",
        "::ffff:10.0.0.1",
    ],
)
def test_the_policy_refuses_private_ranges_with_no_socket(address):
    assert not AddressPolicy(["127.0.0.1/32"]).permits_address(address)
    assert AddressPolicy(["0.0.0.0/0", "::/0"]).permits_address(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_a_loopback_receiver_is_refused_however_it_is_spelt(server, workspace, receiver, host):
    with Api(server.address, workspace) as api, pytest.raises(InvalidField, match="webhook-allow"):
        api.CreateWebhook(url=f"http://{host}:{receiver.server_port}")


def test_what_is_no_usable_url_type_or_filter_is_refused(api, receiver):
    for url in (
        "",
        "hooks",
        "http://",
        *(receiver.url.replace(*pair) for pair in (("http", "ftp"), ("//", "//a:b@"))),
        f"{receiver.url}/\r\nX: y",
    ):
        with pytest.raises(InvalidField, match="url"):
            api.CreateWebhook(url=url)
    with pytest.raises(InvalidField, match=r"types\[0\].*operation.ended"):
        api.CreateWebhook(url=receiver.url, types=["ended"])
    with pytest.raises(LimitExceeded, match="2,048"):
        api.CreateWebhook(url=f"{receiver.url}/{'a' * 2048}")
    with pytest.raises(LimitExceeded, match="filter"):
        api.CreateWebhook(url=receiver.url, filter={"names": ["n" * 200] * 100})


def test_the_address_is_checked_again_at_each_connection(start_server, receiver):
    allowing = start_server(*FLAGS)
    with Api(allowing.address) as api:
        id = api.CreateWebhook(url=receiver.url).webhook.id
    allowing.kill()
    with Api(start_server(db=allowing.db).address) as api:
        api.create("a")
        api.report("a", w.SUCCEED)
        (delivery,) = eventually(
            lambda: [one for one in api.ListDeliveries(webhook_id=id).deliveries if one.attempts]
        )
    assert delivery.last_error.startswith("refused by this server")
    assert not receiver.requests

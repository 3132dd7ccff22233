import pytest

from tests.support.api import Api
from tests.support.receivers import FLAGS, Receiver, certificate
from tests.support.servers import Server, serving


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


@pytest.fixture(scope="session")
def trusted(tmp_path_factory):
    """The file that the shared server trusts, and the `tls` of a receiver that goes with it."""
    path = tmp_path_factory.mktemp("receiver") / "receiver.pem"
    return path, certificate(path)


@pytest.fixture
def https_receiver(trusted):
    with Receiver(trusted[1]) as listening:
        yield listening


@pytest.fixture(
    scope="session", params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)]
)
def sender(request, tmp_path_factory, trusted):
    """A shared server that may reach receivers."""
    folder = tmp_path_factory.mktemp("sender")
    on_sqlite = request.param == "sqlite"
    db = folder / "w.db" if on_sqlite else request.getfixturevalue("postgres").create_database()
    with serving(Server(db, folder, *FLAGS, SSL_CERT_FILE=str(trusted[0]))) as server:
        yield server


@pytest.fixture
def api(sender, workspace):
    with Api(sender.address, workspace) as connected:
        yield connected
        # A receiver's port may go to another program once the test is over.
        for webhook in connected.ListWebhooks().webhooks:
            connected.DeleteWebhook(id=webhook.id)

"""A token that was made in the wrong database is not taken for one that works."""

import grpc
import pytest

from runwatch import BadToken, NotAllowed
from tests.access.calls import call
from tests.support.api import METHODS, Api
from tests.support.servers import run_command


@pytest.mark.slow
def test_a_token_made_in_another_database_says_so_and_is_refused(db, each_server, workspace):
    made = run_command("token", "create", "viewer", "--allow", "read", "--db", db)
    assert "made a new database" in made.stderr
    assert db.rpartition("/")[2] in made.stderr
    assert not run_command("token", "create", "second", "--db", db).stderr
    with (
        Api(each_server.address, workspace, made.stdout.strip()) as api,
        pytest.raises(BadToken, match=r"this server has no tokens.* --db"),
    ):
        api.create("a")


@pytest.mark.parametrize(
    ("authorization", "refused"),
    [
        *((header, True) for header in ("bearer any", "rw_bare", "Token rw_a", "rwt_bare")),
        *((header, False) for header in ("", "Bearer ", "Basic YTpi", "Negotiate YQ==")),
    ],
)
def test_an_open_server_refuses_a_token_and_ignores_other_headers(server, authorization, refused):
    with grpc.insecure_channel(server.address) as channel:
        assert isinstance(call(channel, METHODS["WhoAmI"], {}, authorization), BadToken) == refused


def test_a_ticket_works_on_an_open_server_within_its_limits(each_server, api):
    api.create("a")
    with Api(each_server.address, token=api.CreateTicket(ids=["a"]).ticket) as holder:
        assert holder.get("a").id == "a"
        with pytest.raises(NotAllowed):
            holder.Cancel(id="a")

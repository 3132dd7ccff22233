"""What a client is made from."""

import pytest

import runwatch


def test_settings_come_from_the_environment_as_people_save_them(server, workspace, monkeypatch):
    monkeypatch.setenv("RUNWATCH_ADDRESS", f"\ufeff{server.address}\r\n")
    monkeypatch.setenv("RUNWATCH_WORKSPACE", f" {workspace}\n")
    monkeypatch.setenv("RUNWATCH_ENVIRONMENT", "staging")
    monkeypatch.setenv("RUNWATCH_TLS", " False")
    with runwatch.Client(environment="test") as rw:
        assert repr(rw) == f"Client({server.address!r})"
        scope = rw.create_run().scope
    assert (scope.workspace, scope.environment) == (workspace, "test")


@pytest.mark.parametrize(
    ("options", "field", "advice"),
    [
        ({"address": "https://example.invalid"}, "address", "tls=True"),
        ({"address": "example.invalid"}, "address", "HOST:PORT"),
        ({"address": "[::1]"}, "address", "HOST:PORT"),
        ({"address": 1}, "address", "HOST:PORT"),
        ({"address": ("example.invalid", 1)}, "address[1]", "pass str"),
        ({"token": b"secret"}, "token", "pass str"),
        ({"token": "sec\nret"}, "token", "character"),
        ({"workspace": 1}, "workspace", "pass str"),
        ({"retry_for": "30"}, "retry_for", "seconds"),
        ({"tls": "false"}, "tls", "pass bool"),
        ({"tls_ca": "no-such.pem"}, "tls_ca", "cannot read"),
        ({"tls_ca": pytest.__file__}, "tls_ca", "not a PEM file"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_connects(options, field, advice):
    with pytest.raises(runwatch.InvalidField, match=advice) as refusal:
        runwatch.Client(**{"address": "example.invalid:1", **options})
    assert refusal.value.field == field
    assert "secret" not in str(refusal.value)


@pytest.mark.slow
def test_a_token_is_sent_with_calls_and_watches(start_server):
    server = start_server()
    token = server.token("reader", "--allow", "read")
    with runwatch.Client(server.address, token=f"{token}\r\n") as rw:
        assert token not in repr(rw) + repr(vars(rw))
        assert list(rw.watch(timeout=0)) == []
        with pytest.raises(runwatch.NotAllowed):
            rw.create_run()
        with pytest.raises(runwatch.BadToken):
            rw.with_options(token="wrong").wait("a")

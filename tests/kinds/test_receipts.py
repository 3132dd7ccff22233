"""A third party needs PyJWT and the published key set, and nothing of Runwatch's."""

import json
from datetime import datetime, timedelta

import jwt
import pytest

from runwatch import Client
from tests.lifecycle.work import image
from tests.support.api import Api
from tests.support.docs import blocks
from tests.support.servers import run_command


def verify(receipt, jwks):
    key = jwt.PyJWKSet.from_json(jwks)[jwt.get_unverified_header(receipt)["kid"]]
    return jwt.decode(receipt, key, algorithms=["EdDSA"], options={"verify_iat": False})


def deliver(api, id, **fields):
    api.create(id, generation={"points_per_image": "2.5"})
    return api.report(id, image(0, **fields)).generation.images[0].receipt


def test_a_receipt_verifies_and_says_what_was_delivered(api, workspace):
    receipt = deliver(api, "t", sha256="ab12", points="1.50", receipt="the worker's own")
    assert verify(receipt, api.GetReceiptKeys().jwks) == {
        "iat": api.get("t").ended_at.seconds,
        "workspace": workspace,
        "environment": "main",
        "task_id": "t",
        "index": 0,
        "generation_id": "t.0",
        "points": "1.5",
        "sha256": "ab12",
    }


def test_the_manuals_check_accepts_a_new_receipt_on_a_clock_that_is_behind(
    server, workspace, monkeypatch
):
    [example] = [block for block in blocks("docs/money.md", "python") if "jwt.decode" in block]
    with Client(server.address, workspace=workspace) as rw:
        task = rw.create_generation("flux", image_count=2, points_per_image="2")
        for index in range(2):
            rw.reporter(task.id).image(index, f"https://cdn.example/{index}.png")
        task = rw.get(task.id)

        class SlowClock(datetime):
            @classmethod
            def now(cls, tz=None):
                return task.ended_at - timedelta(seconds=1)

        monkeypatch.setattr(jwt.api_jwt, "datetime", SlowClock)
        names = {"rw": rw, "task": task}
        exec(example, names)
    assert names["claims"]["iat"] > SlowClock.now().timestamp()
    with pytest.raises(jwt.ImmatureSignatureError):
        jwt.decode(names["receipt"], names["key"], algorithms=["EdDSA"])


def test_a_receipt_with_anothers_claims_does_not_verify(api):
    header, _, signature = deliver(api, "cheap", points="1").split(".")
    _, claims, _ = deliver(api, "dear").split(".")
    with pytest.raises(jwt.InvalidSignatureError):
        verify(f"{header}.{claims}.{signature}", api.GetReceiptKeys().jwks)


def test_the_key_set_holds_public_halves_alone(api):
    (key,) = json.loads(api.GetReceiptKeys().jwks)["keys"]
    assert key.keys() == {"kty", "crv", "x", "kid", "alg", "use"}
    assert (key["kty"], key["crv"]) == ("OKP", "Ed25519")


@pytest.mark.slow
def test_a_rotated_key_signs_at_once_and_old_receipts_still_verify(start_server, db):
    server = start_server(db=db)
    with Api(server.address) as api:
        old, old_keys = deliver(api, "old"), api.GetReceiptKeys().jwks
        printed = run_command("receipts", "rotate", "--db", db).stdout
        new = deliver(api, "new")
        assert jwt.get_unverified_header(new)["kid"] in printed
        with pytest.raises(KeyError):
            verify(new, old_keys)

        server.kill()
        server.start()
        keys = api.GetReceiptKeys().jwks
        assert [verify(receipt, keys)["task_id"] for receipt in (old, new)] == ["old", "new"]
        assert api.get("old").generation.images[0].receipt == old


@pytest.mark.slow
def test_a_revoked_key_verifies_nothing_and_the_one_that_signs_gets_a_successor(start_server, db):
    def receipts(*arguments, **options):
        return run_command("receipts", *arguments, "--db", db, **options)

    def kid(receipt):
        return jwt.get_unverified_header(receipt)["kid"]

    with Api(start_server(db=db).address) as api:
        kept = deliver(api, "kept")
        receipts("rotate")
        leaked = deliver(api, "leaked")
        assert receipts("list").stdout == f"{kid(kept)} verifies\n{kid(leaked)} signs\n"
        printed = receipts("revoke", kid(leaked)).stdout
        new, keys = deliver(api, "new"), api.GetReceiptKeys().jwks
        assert kid(new) in printed
        assert [verify(receipt, keys)["task_id"] for receipt in (kept, new)] == ["kept", "new"]
        with pytest.raises(KeyError):
            verify(leaked, keys)

        receipts("revoke", f" {kid(kept).upper()}")
        for unknown in (kid(leaked), ""):
            assert "runwatch receipts list" in receipts("revoke", unknown, check=False).stderr
        assert json.loads(receipts("list", "--json").stdout) == {"kid": kid(new), "signs": True}

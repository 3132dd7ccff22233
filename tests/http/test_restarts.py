"""/output says where another claim's text begins."""

import pytest

from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.web import Web


def told(blocks):
    """The text, with a bar for each restart."""
    texts = (
        b.data["text"] if not b.event else "|" * (b.event == "restart")
        for b in blocks
        if b.data is not None
    )
    return "".join(texts)


def write(api, token, *texts):
    """Capitals go to another stream."""
    chunks = [{"text": text, "stream": "other" if text.isupper() else "answer"} for text in texts]
    return api.Append(id="a", claim_token=token, chunks=chunks).position


def claim(api):
    return api.Claim(lease={"worker": "w"}).claim_token


@pytest.mark.slow
@pytest.mark.parametrize("which", ["site", "postgres_site"])
def test_a_reader_gets_a_restart_exactly_when_its_last_text_was_another_claims(
    request, which, workspace
):
    site = request.getfixturevalue(which)
    with (
        Api(site.address, workspace, site.token) as api,
        Web(site.url, workspace, site.token) as web,
    ):
        api.create("a")
        for texts in (["A"], ["a", "b", "B"], ["C", "c", "d"]):
            write(api, token := claim(api), *texts)
            api.report("a", w.REQUEUE, claim_token=token)
        assert api.get("a").attempt == 1
        whole = [told(web.hear("/output", id="a", after_position=after)) for after in range(8)]
        assert whole == ["A|abB|Ccd", "|abB|Ccd", "bB|Ccd", "B|Ccd", "|Ccd", "cd", "d", ""]
        ticket = api.CreateTicket(ids=["a"], streams=["answer"]).ticket
        answer = [told(web.hear("/output", str(id), id="a", ticket=ticket)) for id in range(8)]
        assert answer == ["ab|cd", "ab|cd", "b|cd", "|cd", "|cd", "|cd", "d", ""]
        assert [told(web.hear("/output", id="a", tail_bytes=size)) for size in (3, 4)] == [
            "Ccd",
            "B|Ccd",
        ]
        assert told(web.hear("/output", id="a", after_position=2, tail_bytes=1)) == "|d"


def test_a_ticket_hears_of_a_relays_retry_and_again_if_it_is_cut_off_at_the_restart(api, web):
    api.create("a", policy={"max_attempts": 2})
    query = {"id": "a", "ticket": api.CreateTicket(ids=["a"], streams=["answer"]).ticket}
    with web.listen("/output", follow="true", **query) as blocks:
        write(api, "", "a")
        heard = [next(block for block in blocks if block.data)]
        # The way back to its last text is longer than one slice.
        for _ in range(20):
            write(api, "", "X")
        api.report("a", w.START, w.RETRY)
        position = write(api, "", "Y")
        write(api, "", "b")
        heard += [next(block for block in blocks if block.event), next(blocks)]
    assert (told(heard), heard[1].id) == ("a|b", None)
    assert told(web.hear("/output", str(position), **query)) == "|b"


def test_text_that_is_no_longer_kept_does_not_pass_for_a_later_claims(api, web):
    api.create("a")
    position = write(api, token := claim(api), "a")
    api.report("a", w.REQUEUE, claim_token=token)
    write(api, claim(api), *["X" * 70_000] * 3, "b")
    assert told(web.hear("/output", id="a", stream="answer", after_position=position)) == "|b"
    assert told(web.hear("/output", id="a", stream="answer")) == "b"

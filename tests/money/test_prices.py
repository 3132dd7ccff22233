"""A generation task whose name has a price is charged that price."""

from decimal import Decimal

import pytest

from runwatch.shared.errors import (
    IdTaken,
    InsufficientCredits,
    InvalidField,
    LimitExceeded,
    RequestIdReused,
)
from runwatch.shared.money import CEILING
from runwatch.v1.credit_service_pb2 import Price
from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server.common.access import SERVER
from runwatch_server.common.selection import Scope
from runwatch_server.drivers import connect
from runwatch_server.features.credits.prices import PriceKey, read_page
from runwatch_server.features.credits.writes import SetPrice
from runwatch_server.kernel.writes.create import CreateOne, ValidatedSpec
from runwatch_server.rpc.validation.specs import check_spec
from tests.lifecycle import work as w
from tests.store.transactions import begin


def order(id="", name="flux", account="ada", parent_id="", **generation):
    spec = {"id": id, "name": name, "account": account, "parent_id": parent_id}
    return spec | {"generation": {"image_count": 4, **generation}}


def amounts(task):
    """The price, the charge and the estimate."""
    spec, settlement = task.generation.spec, task.generation.settlement
    assert spec.estimated_max_points == settlement.estimated_max_points
    return spec.points_per_image, settlement.charged_points, spec.estimated_max_points


def remaining(api):
    return api.GetBalance(account="ada").balance.remaining_points


@pytest.fixture
def api(api):
    api.Grant(points="100", account="ada", request_id="paid")
    api.SetPrice(name="flux", points_per_image="2.50")
    return api


def test_a_task_pays_the_price_of_its_name_in_its_scope(api):
    assert amounts(api.create(**order())) == ("2.5", "10", "10")
    stated = order(points_per_image="2.500", estimated_max_points="0")
    assert amounts(api.create(**stated)) == ("2.5", "10", "0")
    assert amounts(api.create(**order(name="sdxl", points_per_image="1"))) == ("1", "4", "4")
    assert amounts(api.create(**order(name="sdxl"))) == ("0", "0", "0")
    assert remaining(api) == "76"
    elsewhere = {"workspace": api.workspace, "environment": "test"}
    assert amounts(api.Create(spec=order(), scope=elsewhere).operation) == ("0", "0", "0")
    assert not api.create(name="flux").HasField("generation")


@pytest.mark.parametrize("stated", ["0", "2.4", "3"])
def test_another_price_is_refused_with_its_whole_batch(api, stated):
    with pytest.raises(InvalidField, match=f"is {stated}, but the price of 'flux' is 2.5") as error:
        api.BatchCreate(specs=[order(), order(points_per_image=stated)])
    assert error.value.field == "specs[1].generation.points_per_image"
    assert error.value.metadata["price"] == "2.5"
    with pytest.raises(InvalidField, match="price of 'flux'"):
        api.create(**order(account="", points_per_image=stated))
    assert (api.list(), remaining(api)) == ([], "100")


def test_there_is_no_default_price(api):
    with pytest.raises(InvalidField, match=r"^name is \*, but there is no default price"):
        api.SetPrice(name="*", points_per_image="1")
    assert [price.name for price in api.ListPrices().prices] == ["flux"]


def test_a_batch_and_children_pay_it_and_need_the_points_together(api):
    child = order("child", account="", parent_id="parent")
    api.BatchCreate(specs=[{"id": "parent", "account": "ada"}, child, child])
    assert (amounts(api.get("child")), remaining(api)) == (("2.5", "10", "10"), "90")
    with pytest.raises(InsufficientCredits, match=r"^specs\[9\].generation.image_count makes"):
        api.BatchCreate(specs=[order()] * 10)


@pytest.mark.parametrize("later", ["7", ""])
def test_a_change_of_price_touches_no_task_and_no_repeat(api, later):
    calls = [
        lambda: api.create(**order("open")).id,
        lambda: api.create(**order("stated", points_per_image="2.5")).id,
        lambda: api.Create(spec=order(), request_id="one").operation.id,
        lambda: api.BatchCreate(specs=[order()], request_id="many").ids[0],
    ]
    ids = [call() for call in calls]
    api.SetPrice(name="flux", points_per_image=later)
    assert [call() for call in calls] == ids
    assert {amounts(task) for task in api.list()} == {("2.5", "10", "10")}
    assert api.report("open", w.image(0, url="u")).generation.images[0].points == "2.5"
    api.report("open", {"cancelled": {}})
    assert remaining(api) == "67.5"


@pytest.mark.parametrize("stated", ["0", "2.5"])
def test_an_order_that_states_a_price_is_no_repeat_of_one_that_left_it_to_the_list(api, stated):
    api.create(**order("task"))
    api.Create(spec=order(), request_id="one")
    api.BatchCreate(specs=[order()], request_id="many")
    with pytest.raises(IdTaken):
        api.create(**order("task", points_per_image=stated))
    with pytest.raises(IdTaken):
        api.BatchCreate(specs=[order("new"), order("new", points_per_image=stated)])
    with pytest.raises(RequestIdReused):
        api.Create(spec=order(points_per_image=stated), request_id="one")
    with pytest.raises(RequestIdReused):
        api.BatchCreate(specs=[order(points_per_image=stated)], request_id="many")


def test_a_free_task_is_found_again_once_its_name_has_a_price(api):
    task = api.create(**order("free", name="sdxl"))
    api.SetPrice(name="sdxl", points_per_image="1")
    for same in ({}, {"points_per_image": "0"}):
        assert api.create(**order("free", name="sdxl", **same)) == task


def test_a_rerun_pays_todays_price_and_without_one_its_originals(api):
    def rerun(id):
        api.Cancel(id=id)
        return api.Rerun(id=id).operation

    api.create(**order("stated", points_per_image="2.5"))
    api.create(**order("estimated", estimated_max_points="9"))
    api.SetPrice(name="flux", points_per_image="3")
    again = rerun("stated")
    assert amounts(again) == ("3", "12", "12")
    assert amounts(rerun("estimated")) == ("3", "12", "9")
    api.SetPrice(name="flux", points_per_image="30")
    with pytest.raises(InsufficientCredits, match=f"^rerunning {again.id} makes a quote of 120 "):
        rerun(again.id)
    api.SetPrice(name="flux")
    assert (amounts(rerun(again.id)), remaining(api)) == (("3", "12", "12"), "76")


def test_a_listed_price_cannot_take_a_quote_to_the_ceiling(api):
    api.Cancel(id=api.create(**order("task", account="")).id)
    api.SetPrice(name="flux", points_per_image=str(CEILING // 4))
    with pytest.raises(LimitExceeded, match=r"^spec.generation.image_count makes a quote of 4 "):
        api.create(**order(account=""))
    with pytest.raises(LimitExceeded, match=r"^rerunning task makes a quote of 4 "):
        api.Rerun(id="task")
    assert Decimal(amounts(api.create(**order(account="", image_count=3)))[1]) == CEILING // 4 * 3


def test_a_create_sees_the_price_that_was_set_before_it_in_the_same_commit(db):
    scope, writes = Scope("w", "e"), []
    for number, points in enumerate(["1", "2", None, "3"]):
        spec = OperationSpec(**order(f"task-{number}", account=""))
        validated = ValidatedSpec(spec, b"digest", "spec", None, check_spec(spec, "spec"))
        writes += [SetPrice(PriceKey(*scope, "flux"), points)]
        writes += [CreateOne(scope, validated, None, SERVER, None)]
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
        with database.engine.connect() as connection:
            tx = begin(session := database.session(connection), *writes)
            created = [write.run(tx) for write in writes][1::2]
            tx.flush()
            session.commit()
            assert [amounts(one.operation)[0] for one in created] == ["1", "2", "0", "3"]
            assert read_page(session, scope, "", 9) == [Price(name="flux", points_per_image="3")]

"""The public methods are real functions, which editors and type checkers can see."""

import ast
import asyncio
import inspect
import textwrap

import pytest

import runwatch
from runwatch import Spec
from runwatch._calls import pages
from runwatch._transport import rpc
from runwatch._transport.method import Method, Streaming
from tests.support.api import METHODS
from tests.support.docs import ROOT

TWINS = ["Client", "Claim", "Reporter", "Worker"]


def methods(name):
    members = inspect.getmembers(getattr(runwatch, name), inspect.isfunction)
    return {name: method for name, method in members if not name.startswith("_")}


@pytest.mark.parametrize("name", [*TWINS, *(f"Async{name}" for name in TWINS), "Spec"])
def test_each_is_a_def_with_a_docstring_and_is_in_the_type_checked_program(name):
    program = (ROOT / "tests/typing/user_program.py").read_text()
    for method_name, method in methods(name).items():
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(method))).body
        assert (definition.name, bool(ast.get_docstring(definition))) == (method_name, True)
        assert f".{method_name}(" in program


@pytest.mark.parametrize("name", TWINS)
def test_the_asyncio_classes_have_the_same_methods(name):
    def parameters(kind):
        return {name: inspect.signature(one).parameters for name, one in methods(kind).items()}

    assert parameters(name) == parameters(f"Async{name}")


def test_the_clients_can_call_every_method_of_the_contract():
    table = {name: one for name, one in vars(rpc).items() if isinstance(one, Method)}
    assert {one.name for one in table.values()} >= set(METHODS)
    for name, one in table.items():
        declared = METHODS[one.name]
        assert name.replace("_", "") == declared.name.upper()
        assert one.path == f"/{declared.containing_service.full_name}/{declared.name}"
        assert one.request.DESCRIPTOR is declared.input_type
        assert one.response.DESCRIPTOR is declared.output_type
        assert isinstance(one, Streaming) == declared.server_streaming


def test_a_mistyped_keyword_blames_the_method_that_was_called(rw):
    with pytest.raises(TypeError, match=r"create_run\(\) got an unexpected keyword argument 'nme'"):
        rw.create_run(nme="a")


def test_a_blocking_iterator_outlasts_the_event_loop_in_which_it_began(other, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_SIZE", 1)
    ids = other.create_batch([Spec.run(group="g")] * 3)
    other.cancel(ids[0])
    iterators = [
        other.list(),
        other.as_completed(ids),
        other.watch(group="g", endings_only=True, until_done=True),
    ]

    async def begin():
        return [next(iterator) for iterator in iterators]

    asyncio.run(begin())
    other.cancel_group("g")
    assert [len(list(iterator)) for iterator in iterators] == [2, 2, 2]

import json
import subprocess
import sys

import pytest
from google.protobuf.json_format import ParseDict
from google.protobuf.struct_pb2 import Value

from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server.common.digests import digest
from tests.bad_input import digest_samples
from tests.support.docs import ROOT
from tests.support.servers import clean_environment

# Databases hold digests like these. If one changes, repeats of stored requests are refused.
PINNED = {
    "empty spec": "0bc8663ba5d256058fe1343d6e8fe8d5",
    "run": "9e22675d2e94f2113dc01388dbcfed7a",
    "generation": "0bafa0134dd4fa5c4b5716f2d8b4e9d5",
    "filter": "05ff2645f09242e85c1a67b510f4ca27",
    "checkpoint": "df2bdd4d1c5dea5965248a4f876977c2",
    "progress": "0b98c4d4ddaf11aa1048809c8c5f8d03",
    "ending": "d03844684fb40b2af3a5d181c9c0bc40",
}
OLD_PROTOBUF = ROOT / ".venv-proto/bin/python"


def test_digests_keep_their_values_whatever_the_order_of_maps():
    for seed in range(20):
        assert digest_samples.digests(seed) == PINNED


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["upb", "python"])
@pytest.mark.parametrize("python", [sys.executable, OLD_PROTOBUF], ids=["installed", "old"])
def test_another_process_with_another_protobuf_gets_the_same_digests(python, runtime, tmp_path):
    if python == OLD_PROTOBUF and not OLD_PROTOBUF.exists():
        pytest.skip("`make check-proto` installs the old protobuf")
    # The old environment lacks the dependencies of the rest of the client.
    (tmp_path / "runwatch").mkdir()
    for folder in ("runwatch/v1", "runwatch/shared"):
        (tmp_path / folder).symlink_to(ROOT / "client" / folder)
    environment = clean_environment(
        PYTHONPATH=f"{tmp_path}:{ROOT}/server", PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=runtime
    )
    printed = subprocess.check_output([python, digest_samples.__file__, "1"], env=environment)
    assert json.loads(printed) == PINNED


def test_specs_that_look_alike_have_different_digests():
    inputs = [None, 1, "1", True, [], {}, "[]", [1], ["1"], [True], [[1]], [1, 2], [2, 1]]
    inputs += [{"[1.0]": None}, {"a": "b"}, {"a": None}, {"b": "a"}, '{"a": "b"}', [{"a": "b"}]]
    specs = [OperationSpec(input=ParseDict(data, Value())) for data in inputs]
    specs += [
        OperationSpec(),
        OperationSpec(tags={"a": "b"}),
        OperationSpec(tags={"a": "c"}),
        OperationSpec(tags={'{"a": "b"}': ""}),
        OperationSpec(generation={}),
        OperationSpec(generation={"parameters": {"a": "b"}}),
        OperationSpec(generation={"parameters": {"a": "c"}}),
    ]
    assert len(set(map(digest, specs))) == len(specs)
    assert digest("ab", "c") != digest("a", "bc")


def test_a_digest_leaves_its_message_as_it_was():
    fields = {"tags": {"a": "b"}, "input": {"list_value": [1, {"a": 2}]}}
    spec = OperationSpec(**fields)
    digest(spec)
    assert spec == OperationSpec(**fields)

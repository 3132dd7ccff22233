"""Prints the digests of sample requests. It runs under other protobuf runtimes too."""

import json
import random
import sys

from google.protobuf.json_format import ParseDict
from google.protobuf.struct_pb2 import Value

from runwatch.v1.operation_pb2 import Filter
from runwatch.v1.worker_service_pb2 import OperationSpec, ReportRequest
from runwatch_server.common.digests import digest

# Runtimes disagree on the empty key, on keys that begin alike, and beyond ASCII.
TAGS = {"a": "", "ab": "1", "aa": "2", "B": "3", "é": "4", "\uffff": "5", "😀": "6"}
DATA = {"": None, "n": [1, -0.5, 1e300, True, "1", [], {}], "na": {"b": TAGS, "ba": [TAGS]}}

SAMPLES = {
    "empty spec": (OperationSpec, {}),
    "run": (OperationSpec, {"id": "a", "tags": TAGS, "input": DATA, "run": {}}),
    "generation": (OperationSpec, {"generation": {"imageCount": 2, "parameters": DATA}}),
    "filter": (Filter, {"kinds": ["KIND_JOB", "KIND_RUN"], "tags": TAGS, "done": False}),
    "checkpoint": (Value, [DATA, "text"]),
    "progress": (ReportRequest, {"id": "a", "updates": [{"progress": {"current": 1}}]}),
    "ending": (
        ReportRequest,
        {"updates": [{"checkpoint": DATA}, {"exit": {"exitCode": 0, "result": DATA}}]},
    ),
}


def shuffled(data, chance):
    if isinstance(data, dict):
        return {key: shuffled(data[key], chance) for key in chance.sample(list(data), len(data))}
    return [shuffled(item, chance) for item in data] if isinstance(data, list) else data


def digests(seed):
    chance = random.Random(seed)
    return {
        name: digest("Sample", ParseDict(shuffled(data, chance), message_type())).hex()
        for name, (message_type, data) in SAMPLES.items()
    }


if __name__ == "__main__":
    print(json.dumps(digests(int(sys.argv[1]))))

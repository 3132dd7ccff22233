"""Messages of an exact size or depth."""

from google.protobuf.struct_pb2 import Value
from google.protobuf.wrappers_pb2 import UInt32Value

MIB = 1 << 20


def value_of_size(size):
    value = Value(string_value="x" * (size - 4))
    assert value.ByteSize() == size
    return value


def nested(depth, kind):
    root = node = Value()
    for _ in range(depth):
        node = (
            node.list_value.values.add() if kind == "list_value" else node.struct_value.fields["a"]
        )
    node.number_value = 1
    return root


def within(*path, data):
    """`data` as the content of a field, by the numbers that lead to it, with no message built."""
    for number in reversed(path):
        length = UInt32Value(value=len(data)).SerializeToString()[1:] or b"\0"
        data = bytes([number << 3 | 2]) + length + data
    return data

"""The API's messages, which come from the coordinator itself through gRPC's reflection."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"

# The two fields of the reflection protocol that it takes to fetch a service's files.
_REFLECTION_FILE = """
name: "reflection.proto" syntax: "proto3"
message_type { name: "Ask" field { name: "symbol" number: 4 type: TYPE_STRING } }
message_type { name: "Answer" field { name: "found" number: 4 type_name: ".Files" } }
message_type {
  name: "Files" field { name: "files" number: 1 type: TYPE_BYTES label: LABEL_REPEATED }
}
"""


class Messages:
    """`ask` sends a request to REFLECTION, and returns the answer."""

    def __init__(self, ask: Callable[[bytes], bytes]) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._lock = threading.Lock()  # Two threads could each make a class for one message.
        self._pool.Add(text_format.Parse(_REFLECTION_FILE, descriptor_pb2.FileDescriptorProto()))
        files = {}
        for service in ("muster.v1.ClientService", "muster.v1.BlobService"):
            answer = ask(self._named("Ask")(symbol=service).SerializeToString())
            for raw in self._named("Answer").FromString(answer).found.files:
                file = descriptor_pb2.FileDescriptorProto.FromString(raw)
                files[file.name] = file

        def add(name: str) -> None:
            if file := files.pop(name, None):
                for dependency in file.dependency:
                    add(dependency)
                self._pool.Add(file)

        for name in list(files):
            add(name)

    def __getitem__(self, name: str) -> Any:
        return self._named(f"muster.v1.{name}")

    def _named(self, name: str) -> Any:
        with self._lock:
            return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(name))


def to_plain(message: Any) -> Any:
    """A message as `muster --json` shows it, but for NaN, which stays a float."""
    if list(message.DESCRIPTOR.fields_by_name) == ["values"]:
        return list(message.values)
    plain: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if isinstance(value, Mapping):
            plain[field.name] = dict(value)
        elif hasattr(value, "extend"):
            if value:
                plain[field.name] = [_to_plain_value(field, item) for item in value]
        elif not field.has_presence or message.HasField(field.name):
            plain[field.name] = _to_plain_value(field, value)
    return plain


def _to_plain_value(field: Any, value: Any) -> Any:
    if field.enum_type:
        prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
        return field.enum_type.values_by_number[value].name.removeprefix(prefix).lower()
    return to_plain(value) if field.message_type else value

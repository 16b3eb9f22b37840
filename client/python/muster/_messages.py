"""The API's messages, which come from the coordinator itself through gRPC's reflection."""

import json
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
        self._classes: dict[str, Any] = {}
        self._add(text_format.Parse(_REFLECTION_FILE, descriptor_pb2.FileDescriptorProto()))
        files = {}
        for service in ("muster.v1.ClientService", "muster.v1.BlobService"):
            answer = ask(self._classes["Ask"](symbol=service).SerializeToString())
            for raw in self._classes["Answer"].FromString(answer).found.files:
                file = descriptor_pb2.FileDescriptorProto.FromString(raw)
                files[file.name] = file

        def add(name: str) -> None:
            if file := files.pop(name, None):
                for dependency in file.dependency:
                    add(dependency)
                self._add(file)

        for name in list(files):
            add(name)

    def __getitem__(self, name: str) -> Any:
        return self._classes[f"muster.v1.{name}"]

    def _add(self, file: Any) -> None:
        """Keeps every class. Protobuf would let one be collected while another thread uses it."""
        self._pool.Add(file)
        waiting = list(self._pool.FindFileByName(file.name).message_types_by_name.values())
        while waiting:
            message = waiting.pop()
            self._classes[message.full_name] = message_factory.GetMessageClass(message)
            waiting += message.nested_types


def to_plain(message: Any) -> Any:
    """A message as `muster --json` shows it, but for NaN, which stays a float."""
    if list(message.DESCRIPTOR.fields_by_name) == ["values"]:
        return list(message.values)
    if message.DESCRIPTOR.name == "JsonText":
        return json.loads(message.json or "null")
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
    if message.DESCRIPTOR.name == "Scores":  # A user's metrics stand beside Muster's own.
        plain.update(plain.pop("metrics", {}))
    return plain


def _to_plain_value(field: Any, value: Any) -> Any:
    if field.enum_type:
        prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
        return field.enum_type.values_by_number[value].name.removeprefix(prefix).lower()
    return to_plain(value) if field.message_type else value

"""Protobuf classes from a compiled `.proto` file.

Generated Python would tie users to the protobuf release that generated it, so the package ships
descriptors (`scripts/compile_protos.py`).
"""

from pathlib import Path
from types import SimpleNamespace

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def load_messages(compiled: Path) -> SimpleNamespace:
    """The file's top-level message classes, as attributes."""
    pool = descriptor_pool.DescriptorPool()  # our own, so that no other package's names can clash
    (file,) = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file
    descriptors = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return SimpleNamespace(**{name: message_factory.GetMessageClass(d) for name, d in descriptors.items()})

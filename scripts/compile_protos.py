"""Compiles each `.proto` file in the package to the `.binpb` beside it. Run it after changing one."""

import subprocess
import sys
from pathlib import Path

SOURCES = sorted((Path(__file__).resolve().parents[1] / "src").rglob("*.proto"))


def compile_proto(source, output):
    flags = [f"--proto_path={source.parent}", f"--descriptor_set_out={output}"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, source.name], check=True)


if __name__ == "__main__":
    for source in SOURCES:
        compile_proto(source, source.with_suffix(".binpb"))

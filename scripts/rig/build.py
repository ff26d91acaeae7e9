"""Builds the binary. As a program, prints the path of a debug build."""

import json
import subprocess
from pathlib import Path

from rig import CHECKOUT


def build(profile: str) -> Path:
    command = ["cargo", "build", "--locked", "--profile", profile, "--bin", "pi-setup-system"]
    command.append("--message-format=json-render-diagnostics")
    output = subprocess.check_output(command, cwd=CHECKOUT, text=True)
    messages = map(json.loads, output.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


if __name__ == "__main__":
    print(build("dev"))

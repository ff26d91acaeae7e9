"""Runs the commands of a page in the manual."""

import re
from dataclasses import replace
from pathlib import Path

from rig import CHECKOUT
from rig.program import Program


def blocks(page: str, language: str = "sh") -> list[str]:
    """The fenced blocks of one language, in order."""
    text = (CHECKOUT / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def shell(cli: Program) -> Program:
    """Bash in the same place as `cli`, with that program on its PATH."""
    return replace(cli, path=Path("/bin/bash")).with_env(
        PATH=f"{cli.path.parent}:{cli.env['PATH']}"
    )


def run(cli: Program, script: str, status: int = 0) -> str:
    return shell(cli)("-euo", "pipefail", "-c", script, status=status).stdout

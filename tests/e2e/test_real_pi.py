"""Real Pi loads what we install."""

import pytest

from rig import CHECKOUT
from rig.trees import write_tree

DEFAULT_TOOLS = {"read", "bash", "edit", "write"}
INSTRUCTIONS = (CHECKOUT / "catalog/baseline/home/AGENTS.md").read_text().strip()


@pytest.mark.parametrize(
    ("posture", "tools", "has_instructions"),
    [
        ("minimal", DEFAULT_TOOLS, False),
        ("baseline", DEFAULT_TOOLS, True),
        ("full-auto", DEFAULT_TOOLS | {"grep", "find", "ls", "codemode"}, True),
    ],
)
def test_each_posture_has_its_tools(cli, pi, model, target, posture, tools, has_instructions):
    write_tree(target, {"models.json": model.models_json()})
    cli("install", "full-auto", "--target", target)
    cli("select", posture, "--target", target)

    request = pi.turn(model)

    assert request.tools == tools
    assert (INSTRUCTIONS in request.system_prompt) == has_instructions

"""Real Pi loads what we install."""

import pytest

from rig import CHECKOUT
from rig.trees import write_setup, write_tree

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


def test_a_setups_content_reaches_the_model_and_goes_with_it(cli, pi, model, target, tmp_path):
    skill = "---\nname: deploy\ndescription: Ships the build to staging.\n---\nRun make ship.\n"
    home = {
        "AGENTS.md": "Answer in haiku.\n",
        "skills/deploy/SKILL.md": skill,
        "prompts/review.md": "Review $1 for races.\n",
    }
    write_tree(target, {"models.json": model.models_json(), "AGENTS.md": "Answer in prose.\n"})
    cli("install", write_setup(tmp_path / "team", home), "--target", target)

    request = pi.turn(model, "/review main.rs")

    assert "Answer in haiku." in request.system_prompt
    assert "Answer in prose." not in request.system_prompt
    assert "Ships the build to staging." in request.system_prompt
    assert request.last_message.strip() == "Review main.rs for races."
    cli("diff", "--exit-code", "--target", target)

    cli("remove", "--target", target)
    request = pi.turn(model, "/review main.rs")

    assert "Answer in prose." in request.system_prompt
    assert "staging" not in request.system_prompt
    assert request.last_message == "/review main.rs"


def test_pi_loads_baseline_from_a_directory_that_did_not_exist(cli, pi, model, target):
    cli("install", "baseline", "--target", target)
    write_tree(target, {"models.json": model.models_json()})

    assert INSTRUCTIONS in pi.turn(model).system_prompt
    cli("diff", "--exit-code", "--target", target)

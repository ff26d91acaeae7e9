"""The README and the pages that have no test of their own."""

import re

import pytest

from rig import CHECKOUT, guides
from rig.pstack import with_pi
from rig.trees import write_tree

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def test_the_first_command_gives_a_home_that_pi_loads(cli, pi, model, target):
    first = guides.blocks("README.md")[0].splitlines()[0]
    guides.run(cli, first.replace("cargo run --release --locked --", "pi-setup-system"))
    write_tree(target, {"models.json": model.models_json()})
    instructions = (CHECKOUT / "catalog/baseline/home/AGENTS.md").read_text()
    assert instructions.strip() in pi.turn(model).system_prompt


def test_the_transcript_is_what_happens(cli, home, target):
    write_tree(target, {"AGENTS.md": "Be brief.\n", "settings.json": {"theme": "light"}})
    (transcript,) = guides.blocks("README.md", "console")
    for exchange in transcript.split("$ ")[1:]:
        command, output = exchange.split("\n", 1)
        assert guides.run(cli, command) == output.replace("/home/me", str(home))


@pytest.mark.parametrize("page", ["docs/commands.md", "docs/setups.md"])
def test_every_command_works(cli, page):
    assert "Installed baseline" in guides.run(with_pi(cli), "".join(guides.blocks(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        destination = page.parent / path if path else page
        assert destination.exists(), path
        assert not anchor or anchor in anchors(destination), f"{path}#{anchor}"

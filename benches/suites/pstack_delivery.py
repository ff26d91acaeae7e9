"""pstack's arena beside one candidate, and `ship` beside two calls of gh."""

import json
from collections.abc import Iterator
from functools import partial

from harness import OURS, Bench, Case, Lap, Row, require
from rig.github import GitHub
from rig.mock_model import MockModel
from rig.pstack import REPORT
from rig.trees import write_tree
from suites.pstack import other, passing, serving

MODEL_SECONDS = 10
GH_SECONDS = 0.5


def arena(bench: Bench) -> Iterator[Row]:
    """A budget of one token stops the workflow after its candidates, the stage to time."""
    project = passing(bench)
    node = project.node("candidate-1", isolation="worktree")
    with MockModel() as model:
        options = serving(project, model, lambda: {**REPORT, "delay_ms": MODEL_SECONDS * 1000})
        template = {
            "kind": "arena",
            "brief": node["brief"],
            "models": ["mock/mock"],
            "candidateCount": 4,
            "judgeModel": "mock/judge",
            "rubric": [{"criterion": "correct", "weight": 1}],
            "budget": {"maxTokens": 1},
        }

        def stage(count: int, lap: Lap) -> None:
            file = project.file(node) if count == 1 else project.file(template=template)
            words = project.cli.argv("pstack", "workflow", "run", file, *options, "--json")
            view = json.loads(lap.time(other(project, "sh"), "-c", '"$@" || :', "sh", *words))
            verified = [key for key, it in view["currentAcceptance"].items() if it == "verified"]
            require(verified == [f"candidate-{n + 1}" for n in range(count)], "verified candidates")

        results = bench.race({OURS: partial(stage, 4), "one candidate": partial(stage, 1)}, 2)
    work = f"An arena of four candidates whose model takes {MODEL_SECONDS} s"
    yield Row(work, results, target=1 / 1.3)


def ship(bench: Bench) -> Iterator[Row]:
    """The stand-in waits as long as a call to GitHub might. Its own work is counted as ours."""
    github, count = GitHub.serving(passing(bench), bench.folder / "github"), 10 * bench.scale
    project, base = github.project, "main"
    numbers = list(range(1, min(count, 100) + 1))
    for number in numbers:
        head, below = f"b{number}", project.sh("git rev-parse HEAD")
        project.sh(
            f"git commit -qm {head} --allow-empty; git push -q origin HEAD:refs/heads/{head}"
        )
        write_tree(github.hub / str(number), {"head": head, "base": base, "opened_on": below})
        base = head
    stack = {"id": "s", "repoId": project.repo_id, "repo": "o/r", "numbers": numbers, "owner": "me"}
    write_tree(github.hub, {"before.sh": f"sleep {GH_SECONDS}", "stack.json": json.dumps(stack)})

    def ours(lap: Lap) -> None:
        reply = lap.time(project.cli, "pstack", "ship", github.hub / "stack.json", "--json")
        waiting = ["LOWER_UNMERGED" in it["blockers"] for it in json.loads(reply)["decisions"]]
        require(waiting == [number > 1 for number in numbers], "a decision for each")

    def twice(lap: Lap) -> None:
        for _ in range(2):
            view = lap.time(other(project, "gh"), "pr", "view", "1", "--json", "number")
            require(json.loads(view)["number"] == 1, "a pull request")

    results = bench.race({OURS: ours, "two gh calls": twice}, 5)
    work = f"`ship`, {len(numbers)} pull requests, gh taking {GH_SECONDS} s"
    yield Row(work, results, target=0.8)


CASES: list[Case] = [arena, ship]

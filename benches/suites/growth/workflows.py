"""pstack's commands with many workflows on record, and the same as tools in real Pi."""

from collections.abc import Iterator
from dataclasses import replace

from harness import IN_PI, Bench, Lap, Row, require
from rig import pi_session
from rig.mock_model import MockModel
from rig.pi import Pi
from rig.program import Word
from rig.trees import write_tree
from suites import pstack
from suites.computer_use import STOPWATCH, Caller
from suites.growth.interfaces import Timer

WORKFLOWS = 100


def workflows(bench: Bench) -> Iterator[Row]:
    """Not in the image, which has no git."""
    agent = pstack.stand_in(bench, {"a": "report"})
    project = pstack.with_history(bench, WORKFLOWS * bench.scale, agent)
    timer, target, node = Timer(bench, project.cli), project.store.parent, project.node("a")
    run = ["workflow", "run", project.file(node), "--pi", agent]
    latest = project.json("context")["workflows"][0]["id"]
    bench.ours("install", "pstack", "--target", target)
    stopwatch = write_tree(bench.folder, {"stopwatch.ts": STOPWATCH}) / "stopwatch.ts"
    pi = Pi(replace(Pi.at_home(bench.ours.cwd, bench.folder).program, cwd=project.cli.cwd))

    with MockModel() as model:
        write_tree(target, {"models.json": model.models_json()})
        # The session that the workflows belong to.
        with pi_session.started(pi, "--session-id", "one", "-e", stopwatch) as session:
            caller = Caller(model, session)

            def timed(words: list[Word], expected: str, tool: str = "", **input: object) -> Row:
                def in_pi(lap: Lap) -> None:
                    details = caller.use("stopwatch", tool=tool, input=input)
                    require(not details["isError"], f"an answer from {tool}")
                    lap.seconds = details["own"] / 1000

                work = " ".join(word for word in map(str, words[:2]) if word.isalpha())
                row = timer(f"`pstack {work}`", ["pstack", *words, "--json"], expected)
                more = timer.race(row.work, {IN_PI: in_pi}).results if tool else {}
                return Row(row.work, {**row.results, **more})

            workflow, verify = "pstack_workflow", "pstack_verify"
            yield timed(["context"], latest, "pstack_context")
            yield timed(["workflow", "list"], latest, workflow, action="list")
            yield timed(
                ["workflow", "status", latest], latest, workflow, action="status", id=latest
            )
            yield timed(["verify", "fingerprint"], "repoId", verify, action="fingerprint")
            yield timed(["verify", "ledger", latest], "test", verify, action="ledger", id=latest)
            yield timed(["verify", "run", latest], "verified", verify, action="run", id=latest)
            plan: list[Word] = ["workflow", "plan", project.file(node)]
            yield timed(plan, '"a"', workflow, action="plan", nodes=[node])
            yield timed([*run], '"verification":"verified"')
            yield timed(["export", bench.folder / "export.json"], "export.json")

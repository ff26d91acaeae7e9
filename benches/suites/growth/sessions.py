"""bak's commands on MinIO, and the same as `/bak` in real Pi."""

from collections.abc import Callable, Iterator

from harness import Bench, Row
from rig import pi_session
from rig.mock_model import MockModel
from rig.pi import Pi
from rig.program import Word
from rig.sessions import Sessions, session_id
from rig.trees import write_tree
from suites import bak
from suites.growth.interfaces import Timer


def sessions(bench: Bench) -> Iterator[Row]:
    target, samples = bench.folder / "agent", Sessions(4)
    paths = bak.write_sessions(bench, samples, target)
    busy = paths[len(paths) * 3 // 4]
    bench.ours("install", "bak", "--target", target)
    pi = Pi.at_home(bench.ours.cwd, bench.folder).on(target)

    def on(*words: Word) -> list[Word]:
        return ["bak", *words, "--target", target]

    def turn() -> list[Word]:
        samples.add_turn(busy)
        return on("backup")

    with bak.minio(bench) as server, MockModel() as model:
        write_tree(target, {"models.json": model.models_json()})
        timer = Timer(bench, bak.ours(bench, server.bucket("growth"), "desk")).with_image()
        timer.ours(*on("init", "desk"))
        timer.ours(*on("backup"))
        program = pi.program.with_env(**{**timer.ours.env, "PATH": pi.program.env["PATH"]})
        with pi_session.started(Pi(program), "--no-session") as session:

            def slash(words: Callable[[], str]) -> Callable[[], str]:
                def ask() -> str:
                    session.command("prompt", message=f"/bak {words()}")
                    return session.notices()[-1]

                return ask

            def restoring(what: str, work: str) -> Row:
                in_pi = slash(lambda: f"restore {what} {timer.fresh()}")
                return timer(work, lambda: on("restore", what, timer.fresh()), "Restored", in_pi)

            yield timer("`bak status`", on("status"), "desk", slash(lambda: "status"))
            yield timer("`bak backup` after a turn", turn, "1 session", slash(lambda: "backup"))
            yield timer("`bak refresh`", on("refresh"), "session", slash(lambda: "refresh"))
            yield timer("`bak search`", on("search", "shop"), "desk/", slash(lambda: "search shop"))
            yield restoring(f"desk/{session_id(busy)}", "`bak restore` of one session")
            yield restoring("all", "`bak restore all`")

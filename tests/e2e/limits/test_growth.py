"""Below the limits, no shape of input makes time or memory grow faster than the input."""

# The table reads best with one row on each line.
# ruff: noqa: E501

import hashlib
import json

import pytest

from rig.caps import MIB, capped
from rig.pstack import Project
from rig.trees import write_setup, write_tree


def many(form, size=2 * MIB, between=","):
    """`form` until it fills `size`, with a new number for each `#` and a new key for each `§`."""
    count = size // len(form.replace("#", "123456").replace("§", "x" * 32) + between)
    if "#" not in form and "§" not in form:
        return between.join([form] * count)
    keys = (hashlib.md5(b"%d" % number).hexdigest() for number in range(count))
    return between.join(form.replace("#", str(n)).replace("§", key) for n, key in enumerate(keys))


def run_of(text, size=2 * MIB):
    return many(text, size, "")


def within(key, inside):
    return f'{{"{key}":{{{inside}}}}}'


def listed(key, inside):
    return f'{{"{key}":[{inside}]}}'


def header(value):
    return within("mcpServers", '"a":' + json.dumps({"url": "http://h", "headers": {"A": value}}))


SKILL = "---\nname: a\ndescription: b\n---\n"

# Each name starts with the command that has the most to do for that shape.
# fmt: off
HOMES = {
    "install-keys": lambda: {"settings.json": "{" + many('"k#":1') + "}"},
    "check-equal-keys": lambda: {"settings.json": "{" + many('"k":1') + "}"},
    "install-numbers": lambda: {"settings.json": listed("a", many("0"))},
    "install-long-key": lambda: {"settings.json": within("k" * MIB, many('"#":"v"', MIB))},
    "check-long-provider": lambda: {"models.json": within("providers", f'"{"k" * MIB}":' + listed("models", many("1", MIB)))},
    "diff-deep-keys": lambda: {"settings.json": '{"a":' * 98 + within("a", many('"#":"v"')) + "}" * 98},
    "save-deep-list": lambda: {"settings.json": listed("a", "[" * 98 + many('""') + "]" * 98)},
    "install-indents": lambda: {"settings.json": listed("a", "".join("\n" + " " * n + "0," for n in range(1000)) + many("0", MIB, ",\n") )},
    "install-packages": lambda: {"settings.json": listed("packages", many('"npm:p#@1"', MIB))},
    "save-comments": lambda: {"models.json": many("// #", between="\n") + '\n{"providers":{}}'},
    "save-api-keys": lambda: {"models.json": within("providers", many('"p#":{"apiKey":"§"}'))},
    "save-servers": lambda: {"mcp.json": within("mcpServers", many('"s#":{"command":"c","args":["--token","pw#"]}', MIB))},
    "save-arguments": lambda: {"mcp.json": within("mcpServers", '"s":{"command":"c","args":[' + many('"--token","pw#"', MIB) + "]}")},
    "save-script": lambda: {"mcp.json": header("!c " + run_of("--token pw-# ", MIB))},
    "check-references": lambda: {"settings.json": json.dumps({"apiKey": run_of("${")})},
    "save-tokens": lambda: {"AGENTS.md": run_of("token=§\n")},
    "diff-labels": lambda: {f"prompts/{n}.md": run_of(text, MIB) for n, text in enumerate(["secret_", "key=", "--a", "://a:", "sk-", "eyJ", 'key:"\\', "BEGIN PRIVATE KEY-----"])},
    "diff-lines": lambda: {"AGENTS.md": run_of("\n")},
    "check-yaml": lambda: {f"skills/{n}/SKILL.md": f"---\na:\n {run_of(text)}\n---\n" for n, text in enumerate(["[", "- ", "? ", "- &a [*a,*a]\n ", "k#: v\n "])},
    "check-long-glob": lambda: {"skills/a/SKILL.md": SKILL, "skills/.ignore": run_of("?*", MIB)},
    "check-deep-glob": lambda: {"skills/a/SKILL.md": SKILL, "skills/.ignore": "{a," * 300 + "}" * 300},
    "check-ignores": lambda: {"skills/a/SKILL.md": SKILL, "skills/.ignore": run_of("*.a#\n", MIB)},
    "check-exclusions": lambda: {"skills/a/SKILL.md": SKILL, "settings.json": listed("skills", many('"!*a#"', MIB))},
    "check-imports": lambda: {"extensions/e/package.json": within("dependencies", many('"d#":"1"', MIB)), "extensions/e/index.ts": run_of("export default 1\n")},
}
# fmt: on


@pytest.mark.parametrize("shape", HOMES)
def test_a_setup(cli, home, shape):
    command, files = shape.split("-")[0], HOMES[shape]()
    setup = write_setup(home / "s", files)
    # Shared files then have to be merged, and others compared.
    own = dict.fromkeys(files, '{"own":1}')
    target = write_tree(home / "t", files if command == "save" else own)
    arguments = {"check": [setup], "save": ["saved", "--catalog", home / "c", "--target", target]}

    status, said = capped(cli, command, *arguments.get(command, [setup, "--target", target]))

    assert status in (0, 1) or "limit" in said, said[:500]


def test_a_wide_indent_is_not_repeated(cli, home):
    setup = write_setup(home / "s", {"settings.json": "{" + many('"k#":[\n1]', MIB) + "}"})
    target = write_tree(home / "t", {"settings.json": "{\n" + " " * MIB + '"own":1}'})

    assert capped(cli, "install", setup, "--target", target)[0] == 0


@pytest.mark.parametrize(
    ("key", "form"), [("extends", '"minimal"'), ("extra_paths", '"p#"'), ("other", "{}")]
)
def test_a_manifest(cli, home, key, form):
    setup = write_setup(home / "s", {}, **json.loads(listed(key, many(form, MIB))))

    status, said = capped(cli, "install", setup, "--target", home / "t")

    assert status == 0 or "limit" in said, said[:500]


@pytest.mark.parametrize(
    ("key", "form", "expected"),
    [
        ("acceptance", '{"id":"#","description":"d","required":true,"gateIds":["test"]}', 0),
        ("acceptance", '{"id":"#"}', 3),
        ("verification", '{"id":"#","kind":"diff"}', 3),
        ("verification", "{}", 3),
    ],
)
def test_a_brief(cli, home, key, form, expected):
    project = Project.create(cli, home / "repo")
    node = project.node("a")
    node["brief"] |= json.loads(listed(key, many(form)))

    assert capped(project.cli, "pstack", "workflow", "plan", project.file(node))[0] == expected


def test_a_session_of_one_line(cli, home):
    cli = cli.with_env(PI_BAK_S3_ENDPOINT=(home / "archive").as_uri())
    text = (
        '{"type":"session","id":"i","cwd":"/"}\n{"type":"session_info","name":"' + "n" * 200 * MIB
    )
    target = write_tree(home / "t", {"sessions/p/a.jsonl": text})
    for words in (["init", "a"], ["backup"], ["restore", "all", "out"]):
        assert capped(cli, "bak", *words, "--target", target, mebibytes=160)[0] == 0
    assert (home / "out/a.jsonl").stat().st_size == len(text)


@pytest.mark.parametrize("words", ["pstack tool", "pstack workflow plan -"])
def test_endless_standard_input(cli, words):
    shell = cli.at_home("/bin/sh", cli.cwd)

    status, said = capped(shell, "-c", f'exec "$0" {words} </dev/zero', cli.path)

    assert (status, "limit of 4 MiB" in said) == (3, True), said

"""Following a page of a released manual, one example after another, as its reader would."""

import ast
import io
import json
import re
import shlex
import subprocess
from collections import defaultdict, deque
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import typer.main
from typer.testing import CliRunner

from ovczsl.cli import app
from tests.servers import running

COMMANDS = typer.main.get_command(app).commands
_PAGE_OR_BLOCK = re.compile(
    r"^# (?P<page>\S+\.md)$|^```(?P<language>\w+)\n(?P<text>.*?)^```$", re.MULTILINE | re.DOTALL
)
_SERVER_ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):3000")


class Example(NamedTuple):
    language: str
    text: str


class Ran(NamedTuple):
    names: dict[str, Any]
    values: list[Any]  # Of the statements that are only an expression.
    printed: str


def _read_pages(path):
    """Each command of a shell block is an example of its own."""
    pages = defaultdict(list)
    for found in _PAGE_OR_BLOCK.finditer(path.read_text(encoding="utf-8")):
        if found["page"]:
            examples = pages[found["page"]]
        elif found["language"] == "sh":
            commands = re.split(r"\n+| && ", found["text"].replace("\\\n", "").strip())
            examples.extend(Example("sh", command) for command in commands)
        else:
            examples.append(Example(found["language"], found["text"]))
    return dict(pages)


PAGES = _read_pages(Path(__file__).with_name("de86d40.txt"))


def arguments_of(line):
    """What a shell would pass to the program."""
    arguments = []
    for word in shlex.split(line, comments=True)[1:]:
        arguments += sorted(map(str, Path().glob(word))) if "*" in word else [word]
    return arguments


def run_command(line):
    result = CliRunner().invoke(app, arguments_of(line), env={"COLUMNS": "200"}, catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    return result.stdout


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class Page:
    """Each method takes the page's next example. `part` is a piece of its text, which shows which one is meant."""

    def __init__(self, name):
        self.left = deque(PAGES[name])
        self._names = {}
        self._address = None

    def text(self, language, part=""):
        example = self.left.popleft()
        assert example.language == language, example
        assert part in example.text, example
        return example.text

    def _to_our_server(self, text):
        assert self._address or not _SERVER_ADDRESS.search(text), "this example needs a server of the test's own"
        return _SERVER_ADDRESS.sub(self._address or "", text)

    def save(self, language, path):
        Path(path).write_text(self.text(language), encoding="utf-8")

    def run(self, part):
        return run_command(self.text("sh", part))

    def parse(self, part, *, because):
        """For a command that a test cannot run."""
        name, *arguments = arguments_of(self.text("sh", part))
        return COMMANDS[name].make_context(name, arguments).params

    def pass_over(self, *parts, because):
        """For the commands of other programs."""
        for part in parts:
            assert not self.text("sh", part).startswith("ovczsl")

    def python(self, part):
        """A block sees the names of the page's earlier blocks."""
        values = []
        with redirect_stdout(io.StringIO()) as printed:
            for statement in ast.parse(self._to_our_server(self.text("python", part))).body:
                if isinstance(statement, ast.Expr):
                    values.append(eval(ast.unparse(statement), self._names))
                else:
                    exec(ast.unparse(statement), self._names)
        return Ran(self._names, values, printed.getvalue())

    @contextmanager
    def server(self, part):
        """It listens on a free port, to which the examples' requests then go."""
        arguments = arguments_of(self.text("sh", part))
        outer = self._address
        with running(*(Path(word).absolute() if Path(word).exists() else word for word in arguments)) as server:
            self._address = f"127.0.0.1:{server.port}"
            yield server
        self._address = outer

    def curl(self, part):
        arguments = arguments_of(self._to_our_server(self.text("sh", part)))
        command = ["curl", "--silent", "--fail-with-body", "--noproxy", "*", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout
        return json.loads(done.stdout)

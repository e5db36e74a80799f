import json
import shlex

from typer.testing import CliRunner

from timekept.adapters.cli.main import app


class Terminal:
    """Runs commands in this process, 80 columns wide. Variables are named without TIMEKEPT_."""

    def __init__(self, **variables):
        self.variables = variables

    def but(self, **variables):
        return Terminal(**self.variables | variables)

    def with_role(self, role):
        return self.but(KEY=self(f"key create --role {role}").strip(), WORKSPACE=None)

    def run(self, line, *more, input=None):
        env = {f"TIMEKEPT_{name}": value for name, value in self.variables.items()} | {"COLUMNS": "80"}
        return CliRunner().invoke(
            app, [*shlex.split(line), *more], input, env, catch_exceptions=False, color=False
        )

    def __call__(self, line, *more, input=None):
        result = self.run(line, *more, input=input)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, line, *more, input=None):
        return json.loads(self(line, *more, "--json", input=input))

    def error(self, line, *more):
        result = self.run(line, *more)
        assert result.exit_code != 0, result.output
        assert result.stdout == ""
        return result.stderr

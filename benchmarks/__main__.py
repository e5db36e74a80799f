"""`python -m benchmarks [COMMAND] [OPTIONS]`.

A command is a module with a docstring, `add_arguments(parser)` and `run(args)`, which returns the
exit code. Add it to COMMANDS.
"""

import argparse
import sys

from benchmarks import audit, busy
from benchmarks.burst import command as burst
from benchmarks.errors import BenchmarkError
from benchmarks.scale import command as scale

COMMANDS = {"burst": burst, "busy": busy, "scale": scale, "audit": audit}
DEFAULT_COMMAND = "burst"


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", epilog=f"The default is {DEFAULT_COMMAND}.")
    commands = parser.add_subparsers(dest="command")
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words = [DEFAULT_COMMAND, *words]
    return parser.parse_args(words)


def main() -> int:
    args = parse(sys.argv[1:])
    try:
        return COMMANDS[args.command].run(args)
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())

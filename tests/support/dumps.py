"""PostgreSQL's own backup and restore."""

import subprocess


def take(server, url):
    command = [server.programs / "pg_dump", "--clean", "--if-exists", "--no-owner", url]
    return subprocess.run(command, capture_output=True, check=True).stdout


def restore(server, url, dump):
    command = [server.programs / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", url]
    subprocess.run(command, input=dump, capture_output=True, check=True)

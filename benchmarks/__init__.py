"""Benchmarks of Timekept beside its peers. Run `python -m benchmarks --help`."""

class BenchmarkError(Exception):
    """A measurement could not be made. The message says why."""

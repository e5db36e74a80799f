"""Other schedulers, each set up to be as fast as it can be with every write synced to disk.

These modules run in the benchmark's own environment. They send the request that Timekept sends,
but with a constant token: no peer pays for signing, counting runs or following them. Each is loaded
by one process and served by a fresh one, with garbage collection made rare. The choices that their
docstrings give were made on two cores.
"""

"""Each module here is a suite: a docstring, and `run(bench)`."""

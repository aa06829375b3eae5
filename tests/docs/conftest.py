from sandbox import sandbox  # noqa: F401

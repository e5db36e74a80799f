"""A stream is one aggregate's events. Its name begins with the workspace, so no lookup can leave that."""


def stream_name(workspace: str, kind: str, id: str) -> str:
    return f"{workspace}/{kind}/{id}"


def split_stream(stream: str) -> tuple[str, str, str]:
    """The workspace, the kind of aggregate and its id."""
    workspace, kind, id = stream.split("/")
    return workspace, kind, id


def workspace_of(stream: str) -> str:
    return stream.partition("/")[0]


def id_of(stream: str) -> str:
    return stream.rpartition("/")[2]

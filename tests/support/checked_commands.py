"""Running a command that must succeed."""


def run_checked(subatlas, *arguments):
    """Run `arguments` with the `subatlas` fixture, assert exit status 0, and return stdout."""
    result = subatlas(*arguments)
    assert not result.status, result.err
    return result.out

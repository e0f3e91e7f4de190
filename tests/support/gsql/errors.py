"""The exceptions of the GSQL interpreter."""


class GsqlError(Exception):
    """The text is not valid GSQL, or GSQL leaves the result of running it undefined."""


class UnsupportedGsqlError(GsqlError):
    """The text uses `feature`, which a server may accept but the shipped files must not use."""

    def __init__(self, feature):
        super().__init__(f"outside the subset: {feature}")
        self.feature = feature

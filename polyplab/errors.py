"""The one exception that polyplab raises for problems a user can fix."""


class PolyplabError(Exception):
    """Bad input or a missing resource. The message names the cause and says what to do."""

"""What the package raises and warns of when the cause is the input."""


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the cause and the remedy."""


class InputWarning(UserWarning):
    """Input that can be used, but is probably not what was meant."""

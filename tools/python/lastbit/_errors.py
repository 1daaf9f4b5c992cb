import re


class InputError(ValueError):
    """Bad input, an exceeded limit, or a file that cannot be read or written."""

    __module__ = "lastbit"

    def __str__(self) -> str:
        # The library words its advice for the command line.
        message = re.sub(r"lastbit cast IN -o OUT --to (\w+)", r'lastbit.cast(x, "\1")', super().__str__())
        if flag := re.search(r"(?<=\s)--[a-z][a-z-]+", message):
            message += f" (in Python, {flag[0]} is the keyword {flag[0][2:].replace('-', '_')})"
        return message

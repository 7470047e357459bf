"""Messages that are encoded once and sent many times."""

import re


class Template:
    """An encoded message in which each `<name>` takes a number of the same width, so no length changes."""

    def __init__(self, encoded: bytes) -> None:
        escaped = encoded.replace(b"%", b"%%")
        self.format = re.sub(rb"<([a-z]+)>", lambda mark: b"%%(%b)0%dd" % (mark[1], len(mark[0])), escaped)

    def fill(self, **numbers: int) -> bytes:
        return self.format % {name.encode(): number for name, number in numbers.items()}

"""OPUS's commands on the wire. They look like HTTP requests, but the replies are bare lines."""

import math
import re
import socket
import time

from kayser.errors import DeviceError, explain

Parameters = dict[str, int | float | str]

ENCODING = "cp1252"
MAX_REPLY_BYTES = 1 << 16
_WAKE_S = 0.25  # Windows does not break off a blocking call for Ctrl-C
# OPUS has no known way to escape what ends a text, a parameter, a command or a URL.
_UNSAFE = re.compile(r"""['"{},;%#&+?\x00-\x1f\x7f]""")
_ERRORS = {
    1: "it is not an OPUS command",
    2: "the command is unknown",
    3: "a bracket is missing",
    4: "the function is unavailable, or lacks an argument",
    5: "a parameter's name is wrong",
    6: "the parameters are incomplete",
    7: "a file's name is malformed",
    8: "a file is missing or corrupt",
    9: "it could not be completed",
}


def parameter_list(parameters: Parameters) -> str:
    """As in ``{RES=4,APT='6 mm'}``. What could be taken for syntax raises ``ValueError``."""
    for name in parameters:
        if not re.fullmatch(r"[A-Za-z0-9]{3}", name):
            raise ValueError(f"An OPUS parameter has three letters or digits, unlike {name!r}")
    return "{" + ",".join(f"{k.upper()}={_literal(v)}" for k, v in parameters.items()) + "}"


def _literal(value: float | str) -> str:
    if not isinstance(value, str):
        if not math.isfinite(value):
            raise ValueError(f"OPUS cannot be sent the number {value}")
        return str(value).removesuffix(".0")
    for character in value:
        if _UNSAFE.match(character) or not character.encode(ENCODING, "ignore"):
            remedy = "Rename it" if character >= " " else "Write a path's \\ as /"
            raise ValueError(f"OPUS cannot be sent the {character!r} in {value!r}. {remedy}")
    # A last backslash might be read as escaping the quote, and names the same folder with a dot.
    return f"'{value}.'" if value.endswith("\\") else f"'{value}'"


def ask(port: int, command: str, timeout_s: float) -> list[str]:
    """Send a command, once only, and return the one or more lines of its reply."""
    name = re.split(r"[ (]", command)[0]
    query = command.replace("%", "%25").replace(" ", "%20")
    request = f"GET /OpusCommand.htm?{query}\r\nHost: localhost\r\n\r\n"
    try:
        with socket.create_connection(("127.0.0.1", port), timeout_s) as connection:
            connection.sendall(request.encode(ENCODING, "replace"))
            reply = _read_to_end(connection, timeout_s)
    except TimeoutError:
        raise DeviceError(
            f"OPUS did not answer {name} within {timeout_s:g} s. The command is not sent again, "
            "since OPUS may still be at work on it. Look in OPUS for an open dialog."
        ) from None
    except OSError as error:
        raise DeviceError(
            f"OPUS cannot be reached on port {port}: {explain(error)} "
            "Start OPUS, log in, and check that its web server is on."
        ) from None
    lines = [
        text for line in reply.decode(ENCODING, "replace").split("\n") if (text := line.strip())
    ]
    if not lines or len(reply) > MAX_REPLY_BYTES:
        raise unexpected(name, lines)
    for line in lines:
        if line.startswith("Error"):
            number = re.search(r"ID: (\d{1,9})$", line)
            meaning = _ERRORS.get(int(number[1]) if number else 0, "the cause is unknown")
            raise DeviceError(
                f"OPUS refused {name}: {meaning} ({line[-200:]!r}). "
                "Check the [spectrometer] table, and try the experiment in OPUS."
            )
    return lines


def unexpected(command: str, reply: list[str]) -> DeviceError:
    said = repr(" ".join(reply)[:80]) if reply else "nothing"
    return DeviceError(
        f"OPUS answered {command} with {said}. "
        "Check that OPUS is still running, and that no other program has its port."
    )


def _read_to_end(connection: socket.socket, timeout_s: float) -> bytes:
    deadline = time.monotonic() + timeout_s
    connection.settimeout(min(timeout_s, _WAKE_S))
    reply = b""
    while len(reply) <= MAX_REPLY_BYTES:
        try:
            if not (part := connection.recv(MAX_REPLY_BYTES)):
                break
            reply += part
        except TimeoutError:
            pass
        if time.monotonic() > deadline:
            raise TimeoutError
    return reply

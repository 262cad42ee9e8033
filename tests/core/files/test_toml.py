import pytest

from kayser.errors import FormatError
from kayser.files.toml import read_toml


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("size =\u00a04", "line 2, column 7.* no-break space"),
        ("name = \u201cone\u201d", "left double quotation mark"),
        ("size = 4,25", "decimal point"),
        ("name = one", "Put text in quotes"),
        ('path = "C:\\Users\\lab"', "single quotes"),
    ],
)
def test_a_slip_in_typing_is_named(tmp_path, line, cause):
    (path := tmp_path / "typed.toml").write_bytes(f"\ufeff# mine\r\n{line}\r\n".encode())
    with pytest.raises(FormatError, match=cause):
        read_toml(path)

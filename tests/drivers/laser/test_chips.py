import pytest

from kayser.drivers.laser.chips import chip_for, reached
from kayser.errors import ConfigError

CHIPS_CM1 = {1: (1150.1, 1429.9), 2: (920.1, 1189.9)}


def test_where_chips_overlap_the_one_with_more_room_is_taken():
    assert [chip_for(line, CHIPS_CM1) for line in (920.1, 1160, 1180)] == [2, 2, 1]


def test_a_refusal_does_not_round_the_range_to_hold_the_line_that_it_refuses():
    assert reached((920, 921, 1430), CHIPS_CM1) == (921,)
    with pytest.raises(ConfigError, match=r"reach 920 cm⁻¹; its chips cover 920.1–1189.9, 1150.1"):
        chip_for(920, CHIPS_CM1)

from datetime import datetime

import pytest

from controld.daemon import zones

WINTER, SUMMER = 1_800_000_000, 1_815_000_000


@pytest.mark.parametrize(
    ("setting", "hours"),
    [
        ("UTC", (0, 0)),
        ("", (0, 0)),
        ("AAA-9", (9, 9)),
        ("<+0530>-5:30", (5.5, 5.5)),
        ("CET-1CEST,M3.5.0,M10.5.0/3", (1, 2)),
        ("no such zone", (0, 0)),
        ("../../etc/passwd", (0, 0)),
    ],
)
def test_a_callers_zone_is_read_as_the_c_library_reads_it(setting, hours):
    zone = zones.zone_named(setting)
    offsets = [datetime.fromtimestamp(at, zone).utcoffset() for at in (WINTER, SUMMER)]
    assert tuple(offset.total_seconds() / 3600 for offset in offsets) == hours

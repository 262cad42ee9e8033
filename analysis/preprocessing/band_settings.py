"""What a chemical map measures, and the named presets."""

from typing import Annotated

from msgspec import Meta

from kayser.analysis.preprocessing.step_base import Range, Settings

MAX_MAPS = 16


class Band(Settings, frozen=True, kw_only=True, omit_defaults=True):
    """A height or an area of raw absorbance, above the straight line through `baseline_cm1`."""

    height_cm1: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    area_cm1: Range | None = None
    baseline_cm1: Range | None = None  # for an area, its own ends; for a height, none

    def __post_init__(self) -> None:
        if (self.height_cm1 is None) == (self.area_cm1 is None):
            raise ValueError("Give either `height_cm1` or `area_cm1`")
        if any(ends and ends[0] == ends[1] for ends in (self.area_cm1, self.baseline_cm1)):
            raise ValueError("`area_cm1` and `baseline_cm1` need two different ends")


class BandMap(Band, frozen=True, kw_only=True, omit_defaults=True):
    """A band; with `over`, its ratio to another."""

    name: Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}\Z")]
    over: Band | None = None


_AMIDE_BASELINE = (1500, 1760)

PRESETS = {
    preset.name: preset
    for preset in (
        BandMap(name="amide-i", area_cm1=(1600, 1700), baseline_cm1=_AMIDE_BASELINE),
        BandMap(name="glycogen", height_cm1=1026, baseline_cm1=(980, 1180)),
        BandMap(name="phosphate", height_cm1=1240, baseline_cm1=(1180, 1300)),
        BandMap(name="collagen", height_cm1=1338, baseline_cm1=(1326, 1354)),
        BandMap(name="lipid", height_cm1=1742, baseline_cm1=(1724, 1764)),
        BandMap(
            name="amide-ii-over-i",
            height_cm1=1546,
            baseline_cm1=_AMIDE_BASELINE,
            over=Band(height_cm1=1654, baseline_cm1=_AMIDE_BASELINE),
        ),
    )
}

"""A stand-in for Bruker's OPUS."""

from kayser.simulators.opus.server import OpusStandIn, stand_in

__all__ = ["OpusStandIn", "stand_in"]

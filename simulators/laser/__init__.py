"""A stand-in for the MIRcat laser and its SDK."""

from kayser.simulators.laser.link import LaserStandIn, stand_in

__all__ = ["LaserStandIn", "stand_in"]

"""Stand-ins that speak the stage controllers' protocols."""

from kayser.simulators.stages.server import Fault, StandIn, stand_in

__all__ = ["Fault", "StandIn", "stand_in"]

"""A stand-in for a GenICam camera."""

from kayser.simulators.camera.acquirer import StandInCamera, StandInSettings, stand_in

__all__ = ["StandInCamera", "StandInSettings", "stand_in"]

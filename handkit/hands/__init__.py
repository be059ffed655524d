"""Hand models in MANO's layout, their skeleton, and plausible poses."""

from handkit.hands.model import HandModel, Hands
from handkit.hands.skeleton import BONES, FINGERS, JOINT_NAMES, LEFT, RIGHT, SIDES

__all__ = ["BONES", "FINGERS", "JOINT_NAMES", "LEFT", "RIGHT", "SIDES", "HandModel", "Hands"]

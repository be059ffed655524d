"""Synthetic scenes with exact labels, and the renderer that draws them."""

from handkit.scenes.grasps import GraspScenes
from handkit.scenes.two_hands import HandScenes

__all__ = ["GraspScenes", "HandScenes"]

"""Sliders for a hand's pose and shape, beside its mirror image."""

from collections.abc import Sequence

import ipywidgets
import numpy as np
import plotly.graph_objects as go
import roma
import torch
from jaxtyping import Float
from torch import Tensor

from handkit.course.widgets.controls import panel, slider
from handkit.hands import FINGERS, LEFT, RIGHT, HandModel
from handkit.hands.poses import GESTURES, curled, finger_pose
from handkit.hands.skeleton import MIRROR_AXIS_ANGLE
from handkit.scenes.framing import PALM_TO_CAMERA
from handkit.viz import hand_traces, scene, xyz_mm

WRISTS = torch.tensor([[[-0.11, 0, 0]], [[0.11, 0, 0]]])
REACH = [[-0.22, -0.2, -0.11], [0.22, 0.03, 0.08]]  # the corners of a box that holds every slider setting


def upright_pose(
    hands: HandModel, curls: Sequence[float], fan: float = 0.6, turn_degrees: float = 0
) -> Float[Tensor, "16 3"]:
    """A right hand with its fingers up and its palm to the camera, then turned about its length.

    `curls` has one value for each finger, thumb first, from 0 (straight) to 1.
    """
    turn = roma.euler_to_rotmat("y", [float(turn_degrees)], degrees=True)
    wrist = roma.rotmat_to_rotvec(turn @ torch.tensor(PALM_TO_CAMERA, dtype=torch.float32))
    fingers = finger_pose(curled(np.array(curls)[:, None], fan), hands.rest_joints[RIGHT])
    return torch.cat([wrist[None], fingers])


def hand_sliders() -> ipywidgets.VBox:
    """One pose and shape drive both hands. Unticking the box gives the left hand the right's pose unchanged."""
    hands = HandModel()
    curls = [slider(name, curl, 0, 1, 0.05) for name, curl in zip(FINGERS, GESTURES["relaxed"], strict=True)]
    fan, turn = slider("fan", 0.6, 0, 1, 0.05), slider("turn wrist (°)", 0, -180, 180, 5)
    betas = [slider(f"shape β{digit}", 0, -3, 3, 0.1) for digit in "₀₁"]
    mirror = ipywidgets.Checkbox(True, description="mirror the finger pose")
    reach = go.Scatter3d(**xyz_mm(REACH), mode="none", showlegend=False, hoverinfo="skip")
    figure = scene([*hand_traces(hands.template, hands.faces), reach], eye=(0.2, -0.3, -1.8))

    def redraw(*values: float) -> None:
        *curls, fan, turn, first_beta, second_beta, mirrored = values
        pose = upright_pose(hands, curls, fan, turn).repeat(2, 1, 1)
        pose[LEFT, : 16 if mirrored else 1] *= torch.tensor(MIRROR_AXIS_ANGLE)
        shape = torch.tensor([first_beta, second_beta] + [0.0] * 8).expand(1, 2, 10)
        for side, vertices in enumerate(hands(pose[None], shape).vertices[0] + WRISTS):
            figure.data[side].update(xyz_mm(vertices))

    return panel([*curls, fan, turn, *betas, mirror], figure, redraw)

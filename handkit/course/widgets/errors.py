"""Spoil a hand in known ways, and see which of them each alignment forgives."""

from dataclasses import dataclass

import ipywidgets
import plotly.graph_objects as go
import torch

from handkit.course.widgets.controls import panel, slider
from handkit.course.widgets.hands import upright_pose
from handkit.hands import RIGHT, HandModel, Hands
from handkit.hands.skeleton import MIDDLE_KNUCKLE, WRIST
from handkit.metrics import mpjpe
from handkit.metrics.hands import Alignment, palm_length
from handkit.viz import PALETTE, TRUTH_COLOUR, mesh_trace, scene, xyz_mm

ALIGNMENTS: tuple[Alignment, ...] = ("none", "wrist", "knuckle_and_scale")


@dataclass(frozen=True)
class Faults:
    """What is wrong with a prediction. With no argument, nothing is."""

    shift_mm: float = 0
    size: float = 1
    turn_degrees: float = 0
    curl: float = 0  # added to every finger's, where 1 is a fist


def faulty_hand(hands: HandModel, faults: Faults = Faults()) -> Hands:
    """One upright right hand, with no batch axis."""
    pose = upright_pose(hands, [0.15 + faults.curl] * 5, turn_degrees=faults.turn_degrees)
    vertices, joints, wrist = (part[0] for part in hands.one_hand(RIGHT, pose[None]))
    shift = torch.tensor([faults.shift_mm / 1000, 0, 0])
    return Hands(faults.size * vertices + shift, faults.size * joints + shift, wrist)


def alignment_figure(hands: HandModel, faults: Faults) -> go.Figure:
    """The true hand three times, each under the faulty one as one alignment leaves it."""
    true, faces = faulty_hand(hands), hands.faces[RIGHT]
    truths = [mesh_trace(true.vertices + _place(column), faces, TRUTH_COLOUR) for column in range(3)]
    guesses = [
        mesh_trace(true.vertices + _place(column), faces, PALETTE[0], opacity=0.6) for column in range(3)
    ]
    figure = scene([*truths, *guesses], "Truth in grey, prediction in blue", (0, -0.25, -2.6), margin_mm=50)
    figure.update_scenes(xaxis_visible=False, yaxis_visible=False, zaxis_visible=False)
    labels = [{"x": 1000 * float(_place(column)[0]), "y": 62, "z": 0} for column in range(3)]
    figure.update_scenes(annotations=[label | {"showarrow": False} for label in labels])
    figure.update_scenes(camera_eye={"y": -0.16, "z": -1.65})  # closer, as there are no axes to keep in view
    _show_alignments(figure, hands, faults)
    return figure.update_layout(height=400)


def _place(column: int) -> torch.Tensor:
    return torch.tensor([0.2 * (column - 1), 0, 0])


def _show_alignments(figure: go.Figure, hands: HandModel, faults: Faults) -> None:
    true, guess = faulty_hand(hands), faulty_hand(hands, faults)
    scale = palm_length(true.joints) / palm_length(guess.joints)
    aligned = (
        guess.vertices,
        guess.vertices - guess.joints[WRIST] + true.joints[WRIST],
        scale * (guess.vertices - guess.joints[MIDDLE_KNUCKLE]) + true.joints[MIDDLE_KNUCKLE],
    )
    for column, alignment in enumerate(ALIGNMENTS):
        figure.data[3 + column].update(xyz_mm(aligned[column] + _place(column)))
        error = mpjpe(guess.joints, true.joints, alignment)
        remark = "the two coincide" if error < 0.05 else " "
        label = f"<b>{alignment}</b><br>MPJPE {error:.1f} mm<br>{remark}"
        figure.layout.scene.annotations[column].text = label


def alignment_sliders(start: Faults = Faults(shift_mm=25, size=1.2)) -> ipywidgets.VBox:
    """A slider for each fault, over `alignment_figure`."""
    hands = HandModel()
    sliders = [
        slider("shift (mm)", start.shift_mm, -40, 40, 1),
        slider("size", start.size, 0.7, 1.25, 0.01),
        slider("turn (°)", start.turn_degrees, -45, 45, 1),
        slider("extra curl", start.curl, 0, 0.6, 0.02),
    ]
    figure = alignment_figure(hands, start)
    return panel(sliders, figure, lambda *faults: _show_alignments(figure, hands, Faults(*faults)))

"""Exercises of notebook 00, on reading a prediction."""

import torch

from handkit.course.exercise import Exercise

pinch_gap = Exercise(
    inputs=lambda generator: (0.05 * torch.randn(21, 3, generator=generator),),
    solution=lambda joints: 1000 * (joints[4] - joints[8]).norm(),
    mistakes={
        "That is in metres. Multiply by 1000.": lambda joints: (joints[4] - joints[8]).norm(),
        "The wrist is joint 0, so the tips are joints 4 and 8, not 3 and 7.": (
            lambda joints: 1000 * (joints[3] - joints[7]).norm()
        ),
        "That leaves out depth. Use all three coordinates.": lambda joints: (
            1000 * (joints[4] - joints[8])[:2].norm()
        ),
    },
)

one_frame = Exercise(
    inputs=lambda generator: (
        torch.randn(2, 21, 3, generator=generator),
        torch.randn(3, generator=generator),
    ),
    solution=lambda joints, translation: torch.stack([joints[0], joints[1] + translation]),
    mistakes={
        "You moved both hands. The right one stays where it is.": lambda joints, translation: (
            joints + translation
        ),
        "The translation is left minus right, so add it to the left hand.": (
            lambda joints, translation: torch.stack([joints[0], joints[1] - translation])
        ),
        "You moved the right hand. It is hand 0, and the left is hand 1.": (
            lambda joints, translation: torch.stack([joints[0] + translation, joints[1]])
        ),
    },
)

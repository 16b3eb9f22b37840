"""Reads a results folder with TensorBoard's own reader."""

from tensorboard.backend.event_processing.event_accumulator import SCALARS, EventAccumulator


def scalars(results):
    """{tag: {step: value}}"""
    reader = EventAccumulator(str(results / "tensorboard"), size_guidance={SCALARS: 0}).Reload()
    board = {tag: reader.Scalars(tag) for tag in reader.Tags()[SCALARS]}
    for tag, points in board.items():
        assert len({point.step for point in points}) == len(points), f"{tag} repeats a step"
    return {tag: {point.step: point.value for point in points} for tag, points in board.items()}

"""The input rules for shapes: what each axis of a batch means. Values are never looked at."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, cast

from cmcore._core.spec import Spec

Shape: TypeAlias = tuple[int | None, ...]  # None is a size that a traced graph does not know yet
OwnAxes: TypeAlias = tuple[int | None, ...]
# 1 or -1, from earlier batches. It is asked only if needed, since torch.compile guards on it.
KnownAxis: TypeAlias = Callable[[], int | None]


class Batch(NamedTuple):
    """The operands of an update. Traced code must neither slice it nor call `_replace`, which
    torch.compile 2.6 cannot follow."""

    preds: Any
    targets: Any
    mask: Any = None
    weights: Any = None
    group: Any = None


PREDS, TARGETS, MASK, WEIGHTS, GROUP = range(5)  # their places, for what has an entry for each
OPERAND_NAMES = Batch._fields
SAYING_ONE_HOT = (
    "; if the targets are one-hot, give one_hot=True, and if each entry is a label, one_hot=False"
)


class Placement(NamedTuple):
    """How one operand lies over the samples."""

    axes: OwnAxes  # its own axis for each sample axis; None where it repeats
    class_axis: int | None = None
    spare: tuple[int, ...] = ()  # at most one axis of size 1 that means nothing


@dataclass(frozen=True)
class Arrangement:
    placements: tuple[Placement | None, ...]  # one for each operand
    label_axis: int | None  # the sample axis that runs over multilabel data's labels
    lesson: int | None  # 1 or -1, if these shapes showed where the class axis is
    is_nested: bool = False  # whether each entry of the batch has several samples

    @property
    def pred(self) -> Placement:
        return cast(Placement, self.placements[PREDS])

    @property
    def known_axis(self) -> int:
        """1 or -1: what a router must have learnt to arrange such shapes in this way."""
        axes = self.pred.class_axis, self.target.class_axis, self.label_axis
        return 1 if any(axis == 1 for axis in axes) else -1

    @property
    def target(self) -> Placement:
        return cast(Placement, self.placements[TARGETS])


def arrange(
    spec: Spec, shapes: Sequence[Shape | None], preds_dtype: str, known_axis: KnownAxis
) -> Arrangement:
    """Gives every axis its meaning, or says what does not fit."""
    preds, targets = shapes[PREDS], shapes[TARGETS]
    assert preds is not None
    assert targets is not None
    _check_presence(spec, shapes)
    target_axis = label_axis = lesson = None
    if spec.one_hot:
        target_axis, lesson = _one_hot_axis(spec, preds, targets, known_axis)
    target = Placement(_axes_without(targets, target_axis), target_axis)
    samples = sample_shape(targets, target)

    pred, pred_lesson = _place_preds(spec, preds, samples, lambda: lesson or known_axis())
    # K integers beside one target are labels by mistake, not a sample with a spare axis.
    is_declared = (spec.class_axis is not None or spec.one_hot) and not (
        len(preds) == 1 and samples
    )
    if pred.class_axis is not None and "float" not in preds_dtype and not is_declared:
        raise ValueError(
            f"preds of shape {preds} and dtype {preds_dtype} are not labels for targets of shape "
            f"{targets}; if they are integer scores, give class_axis"
        )
    if spec.is_multilabel:
        size = spec.reported.size
        fitting = [axis for axis in _candidates(spec, len(targets)) if targets[axis] == size]
        if not fitting:
            raise ValueError(f"targets of shape {targets} need {_wanted_axis(spec)}")
        label_axis, lesson = _choose(spec, fitting, targets, known_axis)

    placements: list[Placement | None] = [pred, target]
    for operand in (MASK, WEIGHTS, GROUP):
        shape = shapes[operand]
        placements.append(
            None if shape is None else _place_beside(operand, shape, targets, target, label_axis)
        )
    group = placements[GROUP]
    sizes = group and sample_shape(shapes[GROUP] or (), group)
    if sizes and label_axis is not None and sizes[label_axis] != 1:
        raise ValueError("group must give each sample one group, not one for each of its labels")
    inner = [size for axis, size in enumerate(samples) if axis != label_axis][1:]
    is_nested = any(size != 1 for size in inner)
    return Arrangement(tuple(placements), label_axis, lesson or pred_lesson, is_nested)


def one_hot_axes(spec: Spec, shape: Shape) -> list[int]:
    """Where targets of this shape could hold one-hot rows, if nobody has said whether they do."""
    takes_labels = spec.thresholds is None and spec.most_rank is None
    if not takes_labels or spec.arguments.get("one_hot", False) is not None or len(shape) < 2:
        return []
    return [axis for axis in _candidates(spec, len(shape)) if shape[axis] == spec.classes.size > 1]


def check_not_one_hot_by_dtype(
    spec: Spec, shapes: Sequence[Shape | None], preds_dtype: str
) -> None:
    """For a batch whose values are out of reach, on an accelerator or in a trace.

    Predicted labels are seldom floats, and booleans cannot name more than two classes.
    """
    shape = shapes[TARGETS] or ()
    is_odd = "float" in preds_dtype or (preds_dtype == "bool" and spec.classes.size > 2)
    if is_odd and shapes[PREDS] == shape and one_hot_axes(spec, shape):
        raise ValueError(
            f"preds and targets both have shape {shape}, with an axis for the "
            f"{spec.classes.size} classes, and preds has dtype {preds_dtype}" + SAYING_ONE_HOT
        )


def sample_shape(shape: Shape, placement: Placement) -> Shape:
    return tuple(1 if axis is None else shape[axis] for axis in placement.axes)


def _check_presence(spec: Spec, shapes: Sequence[Shape | None]) -> None:
    if shapes[WEIGHTS] is not None and not spec.weighted:
        raise ValueError("weights need weighted=True in the constructor, which makes counts floats")
    has_groups = spec.groups is not None
    if has_groups and shapes[GROUP] is None:
        raise ValueError("these counts have groups, so update needs group=")
    if not has_groups and shapes[GROUP] is not None:
        raise ValueError("group= needs groups=... in the constructor")


def _axes_without(shape: Shape, dropped: int | None) -> tuple[int, ...]:
    return tuple(axis for axis in range(len(shape)) if axis != dropped)


def _agree(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(
        x is None or y is None or x == y for x, y in zip(a, b, strict=True)
    )


def _match(shape: Shape, samples: Shape, class_axis: int | None = None) -> Placement | None:
    """Lays `shape` over `samples` one to one, allowing one spare size-1 axis on either side."""
    axes = _axes_without(shape, class_axis)
    options: list[OwnAxes] = [axes]
    options += [axes[:i] + axes[i + 1 :] for i, axis in enumerate(axes) if shape[axis] == 1]
    options += [(*axes[:i], None, *axes[i:]) for i, size in enumerate(samples) if size == 1]
    for option in options:
        placement = Placement(
            option, class_axis, tuple(axis for axis in axes if axis not in option)
        )
        if _agree(sample_shape(shape, placement), samples):
            return placement
    return None


def _candidates(spec: Spec, rank: int) -> list[int]:
    wanted = (1, -1) if spec.class_axis is None else (spec.class_axis,)
    return sorted({axis % rank for axis in wanted if -rank <= axis < rank})


def _choose(
    spec: Spec, fitting: list[int], shape: Shape, known_axis: KnownAxis
) -> tuple[int, int | None]:
    """The class axis among those that fit, and what that choice teaches."""
    if len(fitting) == 1:
        had_a_choice = spec.class_axis is None and len(shape) > 2
        lesson = 1 if fitting[0] == 1 else -1
        return fitting[0], lesson if had_a_choice else None
    axis = known_axis()
    if axis is None:
        raise ValueError(
            f"in shape {shape}, both axis 1 and the last axis could hold the "
            f"{spec.reported.size} classes; give class_axis=1 or class_axis=-1"
        )
    return axis % len(shape), None


def _wanted_axis(spec: Spec) -> str:
    where = "axis 1 or the last axis" if spec.class_axis is None else f"axis {spec.class_axis}"
    return f"length {spec.reported.size} on {where}"


def _score_placements(spec: Spec, preds: Shape, samples: Shape) -> dict[int, Placement]:
    if spec.is_multilabel or (spec.takes_one_score and not spec.is_sweep):
        return {}
    axes = [axis for axis in _candidates(spec, len(preds)) if preds[axis] == spec.classes.size]
    found = {axis: _match(preds, samples, axis) for axis in axes}
    return {axis: placement for axis, placement in found.items() if placement is not None}


def _label_placement(spec: Spec, preds: Shape, samples: Shape) -> Placement | None:
    return None if _needs_all_scores(spec) else _match(preds, samples)


def _needs_all_scores(spec: Spec) -> bool:
    return spec.table_for_each == "classes" or spec.most_rank is not None


def _place_preds(
    spec: Spec, preds: Shape, samples: Shape, known_axis: KnownAxis
) -> tuple[Placement, int | None]:
    if (labels := _label_placement(spec, preds, samples)) is not None:
        return labels, None
    if scores := _score_placements(spec, preds, samples):
        axis, lesson = _choose(spec, list(scores), preds, known_axis)
        return scores[axis], lesson

    if _needs_all_scores(spec):
        rule = f"they must be scores with {_wanted_axis(spec)}"
    elif spec.is_multilabel:
        rule = "both must have one shape, with a 0 or 1 in targets for each label"
    elif spec.is_sweep:
        rule = "they must be one score for each target, or two: one for each class"
    elif spec.thresholds is not None:
        rule = (
            "a threshold takes one score for each target, that of the positive class: preds[:, 1]"
        )
    else:
        rule = f"they must be labels of the same shape, or scores with {_wanted_axis(spec)}"
        if _differ_in_resolution(spec, preds, samples):
            rule += ". Upsample the scores to the size of the targets first"
        elif len(samples) > len(preds) and not spec.one_hot:
            rule += ". The order is update(preds, targets); one-hot targets need one_hot=True"
    raise ValueError(f"preds of shape {preds} do not fit targets of shape {samples}: {rule}")


def _differ_in_resolution(spec: Spec, preds: Shape, samples: Shape) -> bool:
    is_image = len(preds) == len(samples) + 1 > 3 and preds[0] == samples[0]
    return is_image and spec.classes.size in (preds[1], preds[-1])


def _one_hot_axis(
    spec: Spec, preds: Shape, targets: Shape, known_axis: KnownAxis
) -> tuple[int, int | None]:
    sized = [axis for axis in _candidates(spec, len(targets)) if targets[axis] == spec.classes.size]
    if not sized:
        raise ValueError(f"with one_hot=True, targets of shape {targets} need {_wanted_axis(spec)}")
    fitting = []
    for axis in sized:
        samples = targets[:axis] + targets[axis + 1 :]
        if _label_placement(spec, preds, samples) or _score_placements(spec, preds, samples):
            fitting.append(axis)
    return _choose(spec, fitting or sized[:1], targets, known_axis)


def _place_beside(
    operand: int, shape: Shape, targets: Shape, target: Placement, label_axis: int | None
) -> Placement:
    """Places a mask, weights or group ids, which may repeat along size-1 axes."""
    samples = sample_shape(targets, target)
    rank, own = len(samples), tuple(range(len(shape)))
    axes: OwnAxes | None = None
    spare: tuple[int, ...] = ()
    is_by_first_axis = operand == GROUP and len(shape) == 1 <= rank and label_axis != 0
    if len(shape) == rank or not shape or is_by_first_axis:
        axes = own + (None,) * (rank - len(shape))
    elif len(shape) == len(targets) and shape[target.class_axis or 0] == 1:
        axes, spare = target.axes, (target.class_axis or 0,)
    elif label_axis is not None and len(shape) == rank - 1:
        axes = (*own[:label_axis], None, *own[label_axis:])

    if axes is not None:
        sizes = sample_shape(shape, Placement(axes))
        stretched = [full if size == 1 else size for size, full in zip(sizes, samples, strict=True)]
        if _agree(tuple(stretched), samples):
            return Placement(axes, None, spare)
    if (exact := _match(shape, samples)) is not None:
        return exact
    raise ValueError(
        f"{OPERAND_NAMES[operand]} of shape {shape} does not fit targets of shape {targets}: "
        "it must have their rank, and on each axis their size or size 1"
    )

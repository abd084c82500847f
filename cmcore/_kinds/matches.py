"""What boxes and spans share: a matcher pairs them, and the pairs are counted as in a matrix."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from cmcore._core.arguments import NOTHING_IGNORED
from cmcore._core.arrays import Array, HostArray
from cmcore._core.cells import Cells
from cmcore._core.classes import Classes
from cmcore._core.combining import united_classes
from cmcore._core.errors import warn
from cmcore._core.kind import COUNTS, Options
from cmcore._core.samples import Samples, check_distinct_ids
from cmcore._core.spec import Spec, changed, check_known, make_spec
from cmcore._core.tally import Tally
from cmcore._data.batches import count_batch
from cmcore._data.from_data import with_fitting_store, with_groups
from cmcore._data.misuse import FirstLook
from cmcore._data.named_axes import check_same_rows
from cmcore._data.unpack import Pieces, as_array, stacked, unpack
from cmcore._engine.holder import Holder
from cmcore._engine.host_values import Coded
from cmcore._engine.records import Notes, tally_of_codes
from cmcore._engine.registry import on_host
from cmcore._engine.shapes import Batch
from cmcore._kinds.matrix.kind import SquareKind
from cmcore._stats.comparison import Paired, check_same_truth, samples_of_both
from cmcore._stats.intervals import Interval, Request
from cmcore._stats.statistics import Statistics
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._define import OF_OVERLAP
from cmcore.metrics._outcomes import Outcomes, with_fields, without

INVALID, LEFT_OUT = -1, -2  # in place of a class's position

_FEWEST_TO_JUDGE = 5


class Pairs(NamedTuple):
    """Positions among the classes and the background. LEFT_OUT stands only in `true`."""

    pred: HostArray
    true: HostArray
    owner: HostArray  # the image or sentence of each
    owners: int
    # Only if samples are kept:
    scores: HostArray | None = None
    details: HostArray | None = None
    is_ranked: HostArray | None = None  # whether a pair is for average precision, and in no cell

    def plus(self, pred: Any, true: Any, owner: HostArray, details: Any = 0) -> Pairs:
        """With more pairs, which have no scores."""
        more = [np.broadcast_to(x, owner.shape) for x in (pred, true, owner)]
        pred, true, owners = map(np.concatenate, zip(self[:3], more, strict=True))
        if self.scores is None or self.details is None:
            return Pairs(pred, true, owners, self.owners)
        scores = np.append(self.scores, np.full(owner.size, np.nan))
        details = np.broadcast_to(details, (owner.size, self.details.shape[1]))
        return Pairs(pred, true, owners, self.owners, scores, np.vstack([self.details, details]))

    def with_ranked(self, ranked: Pairs) -> Pairs:
        """Followed by the detections of another matching, which are only to be kept."""
        is_wanted = (ranked.true != LEFT_OUT) & ~np.isnan(np.asarray(ranked.scores))

        def both(name: str) -> HostArray:
            return np.concatenate([getattr(self, name), getattr(ranked, name)[is_wanted]])

        columns = {name: both(name) for name in ("pred", "true", "owner", "scores", "details")}
        is_ranked = np.arange(columns["pred"].size) >= self.pred.size
        return Pairs(**columns, owners=self.owners, is_ranked=is_ranked)

    def as_batch(self, group: Any, noun: str) -> Batch:
        """`group` is one for each owner, or one for all."""
        if group is not None:
            group = unpack(group)
            group = on_host(stacked(group) if isinstance(group, Pieces) else group)
            codes = group.codes if isinstance(group, Coded) else group
            if codes.shape and codes.size != self.owners:
                raise ValueError(
                    f"group has {codes.size:,} entries; give one for each of the {self.owners:,} "
                    f"{noun}, or one for all"
                )
            codes = codes.reshape(-1)[self.owner] if codes.shape else codes
            group = Coded(codes, group.categories) if isinstance(group, Coded) else codes
        return Batch(self.pred, self.true, mask=self.true != LEFT_OUT, group=group)


class MatchStatistics(Statistics):
    """Objects are resampled with their whole images or sentences, if not with their groups."""

    owners: str

    def __init__(self, owners: str) -> None:
        self.owners = owners

    def interval(
        self,
        tally: Tally,
        outcomes: Outcomes,
        metric: MetricCall,
        estimate: Array,
        request: Request,
    ) -> Interval:
        return super().interval(self.in_units(tally, request), outcomes, metric, estimate, request)

    def in_units(self, tally: Tally, request: Request) -> Tally:
        """With a group for each thing that is resampled."""
        return tally if request.units is None or tally.samples is None else _by_owner([tally])[0]

    def paired(self, a: Tally, b: Tally, request: Request) -> Paired:
        """Only images or sentences, and not their objects, are the same for both."""
        if request.over == "groups" and request.units is None:
            return Paired((a, b))
        kept = samples_of_both(a, b)
        if kept[0].seen != kept[1].seen:
            raise ValueError(
                f"a and b must have counted the same {self.owners}, not {kept[0].seen:,} and "
                f"{kept[1].seen:,}"
            )
        tallies = _by_owner([a, b])
        check_same_truth(tallies, self.owners.removesuffix("s"))
        return Paired(tallies, units=self.owners)


def _by_owner(tallies: Sequence[Tally]) -> list[Tally]:
    """With the same groups: one for each image or sentence of their kept samples."""
    kept = [cast(Samples, x.samples) for x in tallies]
    ids = np.unique(np.concatenate([x.ids for own in kept for x in (own, own.ranked) if x]))

    def regrouped(samples: Samples) -> Samples:
        ranked = samples.ranked and regrouped(samples.ranked)
        return samples._replace(groups=np.searchsorted(ids, samples.ids), ranked=ranked)

    found = []
    for tally, own in zip(tallies, map(regrouped, kept), strict=True):
        spec = changed(tally.spec, groups=ids.tolist() or 1, store="sparse")
        codes = own.groups * spec.shape[1] ** 2 + own.cells[:, 0]
        found.append(tally_of_codes(spec, codes, None).with_sides_of(tally)._replace(samples=own))
    return found


class MatchKind(SquareKind):
    """What is counted are a matcher's pairs, which are positions among the reported classes."""

    mismatches: str  # what may differ between the sides if nothing matches

    statistics: MatchStatistics
    origin = "matches"
    reported = compared = logged = ("precision", "recall", "f1")
    averages = ("micro", "macro")

    @abstractmethod
    def found_labels(self, preds: Any, targets: Any) -> list[Any]:
        """The classes of data at hand."""

    def fields_for(self, classes: Classes) -> Options:
        name = "background"
        while name in (classes.names or ()):
            name = "unmatched" if name == "background" else f"({name})"
        reported = classes.with_extra(name)
        own = {"ignore": NOTHING_IGNORED, "has_background": True}  # the matcher does the ignoring
        return {"classes": Classes(reported.size), "reported": reported, **own}

    def united(self, parts: Sequence[Tally]) -> Options:
        return united_classes([part.spec for part in parts])

    def outcomes(
        self, spec: Spec, cells: Cells, by_group: bool = False, needed: Sequence[str] = COUNTS
    ) -> Outcomes:
        found, ops = super().outcomes(spec, cells, by_group, OF_OVERLAP), cells.ops
        # The background's entries would hold the classes' errors once more.
        is_class = without(spec.reported.size, [spec.reported.proper], found.tp)
        fp, fn = (ops.xp.where(is_class, x, 0) for x in (found.fp, found.fn))
        return with_fields(found, fp=fp, fn=fn, tn=ops.as_float(fp) * math.nan, origin="matches")

    def usual_average(self, spec: Spec) -> Literal["micro"]:
        return "micro"


def count_pairs(holder: Holder, pairs: Pairs, group: Any, ids: Any) -> None:
    kind = cast(MatchKind, holder.options.kind)
    _warn_if_nothing_matches(holder.options, pairs)
    notes = Notes(None, pairs.owners, pairs.owner, pairs.scores, pairs.details, pairs.is_ranked)
    batch = pairs.as_batch(group, kind.statistics.owners)
    count_batch(holder, batch, ids, notes if holder.options.keep_samples else None)


def _warn_if_nothing_matches(spec: Spec, pairs: Pairs) -> None:
    """Once, for the first batch that has a hit or enough objects to tell."""
    first_look, background = spec.derived(FirstLook, "matches"), spec.reported.proper
    if not first_look.is_due:
        return
    is_counted = True if pairs.is_ranked is None else ~pairs.is_ranked
    said, true = ((x >= 0) & (x < background) & is_counted for x in (pairs.pred, pairs.true))
    fewer, more = sorted((int(said.sum()), int(true.sum())))
    if (said & (pairs.pred == pairs.true)).any():
        first_look.is_due = False
    elif fewer >= _FEWEST_TO_JUDGE and more <= 2 * fewer:
        causes = cast(MatchKind, spec.kind).mismatches
        warn(
            f"none of {said.sum():,} predicted {spec.kind.units} matches one of {true.sum():,} "
            f"true ones; check that both sides have the same {causes}, classes and order"
        )
        first_look.is_due = False


def holder_of_matches(
    kind: MatchKind,
    sides: tuple[Any, Any],
    match: Callable[[Spec], Pairs],
    group: Any,
    ids: Any,
    options: dict[str, Any],
) -> Holder:
    check_known(kind, options, "from_data")
    check_same_rows(preds=sides[0], targets=sides[1], group=group, ids=ids)
    if ids is not None:
        options.setdefault("keep_samples", True)
    if all(options.get(name) is None for name in ("num_classes", "labels", "tags")):
        options["labels"] = kind.found_labels(*sides)
    group = unpack(group)
    group, later = with_groups(stacked(group) if isinstance(group, Pieces) else group, options)
    spec = make_spec(kind, **{"store": "sparse", **options})
    pairs = match(spec)
    holder = Holder(spec if "store" in options else with_fitting_store(spec, pairs.owner.size))
    count_pairs(holder, pairs, group, ids)
    if ids is not None and group is None:
        listed = np.ravel(on_host(as_array(unpack(ids))))
        check_distinct_ids(listed, np.zeros(listed.size))
    return holder.copy(**later) if later else holder

"""What some counts took for granted, in words, for every output that a person reads."""

from __future__ import annotations

from cmcore._model.spec import Spec


def assumptions(spec: Spec) -> list[str]:
    """One sentence, or none."""
    said, options = [], spec.arguments
    if spec.positive is not None or spec.takes_one_score:
        said.append(
            f"positive class: {spec.classes.label(1 if spec.positive is None else spec.positive)}"
        )
    if spec.cuts is not None and not spec.is_sweep:
        cuts = spec.cuts if len(set(spec.cuts)) > 1 else spec.cuts[:1]
        listed = ", ".join(map(number_text, cuts[:8])) + ", ..." * (len(cuts) > 8)
        said.append(f"threshold{'s' * (len(cuts) > 1)}: {listed}")
    if spec.has_logits:
        said.append("scores are logits, and thresholds probabilities")
    if spec.asks == "classes":
        said.append("each class is taken against the rest")
    if options.get("iou") is not None:
        said += [
            f"IoU: {number_text(options['iou'])}",
            f"least score: {number_text(options['min_score'])}",
        ]
    if options.get("scheme"):
        said.append(f"scheme: {options['scheme']}")
    text = "; ".join(said)
    return [f"{text[0].upper()}{text[1:]}."] if said else []


def number_text(x: float) -> str:
    """Short, but never another number than the one that was used."""
    if abs(x) > 1e308:
        return "infinity" if x > 0 else "-infinity"
    return f"{x:g}" if float(f"{x:g}") == x else repr(x)

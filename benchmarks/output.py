"""Results as text and as a chart."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from prettytable import PrettyTable

_MEMORY_TARGET = 64e6


def race_text(race: dict[str, Any], read_speed: float) -> str:
    table = PrettyTable(["contender", "ms", "M samples/s", "of read speed"], align="r")
    table.align["contender"] = "l"
    for name, seconds in race["seconds"].items():
        rate = f"{race['samples'] / seconds / 1e6:,.1f}" if race["samples"] else ""
        # JAX holds 64-bit inputs in 32 bits, so it reads fewer bytes than the others.
        is_comparable = race["input_bytes"] and "jax" not in name and "jnp" not in name
        share = f"{race['input_bytes'] / seconds / read_speed:.0%}" if is_comparable else ""
        table.add_row([name, f"{1000 * seconds:,.2f}", rate, share])
    lines = [f"\n{race['title']}", table.get_string(), *map(_ratio_text, race["ratios"])]
    lines += [f"  {name} FAILED:\n{cause}" for name, cause in race["failures"].items()]
    return "\n".join(lines)


def _ratio_text(ratio: dict[str, Any]) -> str:
    text = f"  {ratio['ours']}: {ratio['measured']:.3g}x as fast as {ratio['peer']}"
    if ratio["target"] is None:
        return text
    verdict = "met" if ratio["measured"] >= ratio["target"] else "MISSED"
    return f"{text} (target {ratio['target']:.3g}x: {verdict})"


def footprint_text(found: dict[str, Any]) -> str:
    verdict = "met" if found["extra_bytes"] < _MEMORY_TARGET else "MISSED"
    return (
        f"{found['labels']:,} labels in {found['batches']:,} update(s), K={found['classes']}, "
        f"kernel {found['kernel']}: {found['seconds']:.2f} s, {found['extra_bytes'] / 1e6:.1f} MB "
        f"extra (target {_MEMORY_TARGET / 1e6:.0f} MB: {verdict})"
    )


def save_chart(races: list[dict[str, Any]], path: Path) -> None:
    """Bars for each race, and lines for scaling."""
    barred = [race for race in races if race["axis"] is None]
    axes = list(dict.fromkeys(race["axis"][0] for race in races if race["axis"]))
    heights = [len(race["seconds"]) + 3 for race in barred] + [14] * len(axes)
    figure = Figure((9, 0.2 * sum(heights) + 0.5), layout="constrained")
    panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for ax, race in zip(panels, barred, strict=False):
        names, times = list(race["seconds"]), [1000 * x for x in race["seconds"].values()]
        bars = ax.barh(names, times, color=["#2171b5" if "cmcore" in n else "0.7" for n in names])
        ax.bar_label(bars, [f"{x:,.1f} ms" for x in times], padding=3, fontsize=8)
        ax.set(xlim=(0, 1.15 * max(times)), ylim=(len(names) - 0.4, -0.6), xticks=[])
        ax.set_title(race["title"], fontsize=9, loc="left", fontweight="bold")
        ax.tick_params(labelsize=8, length=0)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    for ax, axis in zip(panels[len(barred) :], axes, strict=True):
        points = [race for race in races if race["axis"] and race["axis"][0] == axis]
        for name in points[0]["seconds"]:
            rates = [race["samples"] / race["seconds"][name] for race in points]
            ax.loglog([race["axis"][1] for race in points], rates, marker=".", label=name)
        ax.set(title=axis, xlabel="labels in one update", ylabel="labels each second")
        ax.legend(fontsize=8)
    figure.savefig(path, dpi=110)

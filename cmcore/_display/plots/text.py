"""Names and numbers as they are drawn: literal, short enough, and in a font that has them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.font_manager import FontProperties

from cmcore._display.text_table import with_visible_spaces
from cmcore._model.errors import warn

UNDEFINED = "\N{EN DASH}"
_LONGEST_NAME = 80
_SUFFIXES = ("", "k", "M", "G", "T", "P", "E")
_PREFERRED = ("Noto Sans CJK", "Source Han Sans", "PingFang", "Hiragino", "YaHei", "Gothic")


def lettering(
    names: Sequence[str], longest: int = _LONGEST_NAME
) -> tuple[list[str], dict[str, Any]]:
    """The names to draw, and the text properties that draw them as typed."""
    names = [
        n if len(n) <= longest else n[: longest - 1] + "…" for n in map(with_visible_spaces, names)
    ]
    families = list(matplotlib.rcParams["font.family"])
    missing = {character for name in names for character in name if not character.isascii()}
    for family in families:
        missing -= _drawable(font_manager.findfont(FontProperties(family=[family])), missing)
    if missing:
        missing = _add_fallbacks(families, missing)
    if missing and _register_new_fonts():
        missing = _add_fallbacks(families, missing)
    if missing:
        warn(
            f"no installed font has {''.join(sorted(missing)[:8])!r}, so code points are drawn "
            "instead. For Chinese, Japanese and Korean install Noto Sans CJK (on Debian and "
            "Ubuntu: apt install fonts-noto-cjk)"
        )
        spelled = {ord(character): ascii(character)[1:-1] for character in missing}
        names = [name.translate(spelled) for name in names]
    return names, {"fontfamily": families, "parse_math": False, "usetex": False}


def _drawable(font_path: str, characters: set[str]) -> set[str]:
    font = font_manager.get_font(font_path)
    return {character for character in characters if font.get_char_index(ord(character))}


def _add_fallbacks(families: list[str], missing: set[str]) -> set[str]:
    """Appends families that have missing characters, and returns those that none has."""
    # Han characters take their regional shapes from the script beside them.
    has_kana = any("\u3040" <= character <= "\u30ff" for character in missing)
    region = " JP" if has_kana else " SC"

    def rank(name: str) -> tuple[int, bool, str]:
        preferences = [number for number, part in enumerate(_PREFERRED) if part in name]
        return min(preferences, default=len(_PREFERRED)), not name.endswith(region), name

    entries = font_manager.fontManager.ttflist
    upright = {
        entry.name for entry in entries if entry.style == "normal" and entry.size == "scalable"
    }
    for name in sorted(upright, key=rank):
        if missing and not name.replace(" ", "").startswith("LastResort"):  # it draws only boxes
            path = font_manager.findfont(FontProperties(family=[name]))
            if found := _drawable(path, missing):
                families.append(name)
                missing = missing - found
    return missing


def _register_new_fonts() -> bool:
    """matplotlib's cached list lacks fonts that were installed after its first run."""
    manager = font_manager.fontManager
    known = len(manager.ttflist)
    for path in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError, NotImplementedError):  # as for bitmap fonts
            manager.addfont(path)
    return len(manager.ttflist) > known


def count_text(count: float, shorten_from: float = 1e5) -> str:
    """A count in full, or from `shorten_from` on like 1.2M."""
    if count < 0:
        return "\N{MINUS SIGN}" + count_text(-count, shorten_from)
    if count < shorten_from:
        return f"{count:.0f}" if count == int(count) or count >= 100 else f"{count:.3g}"
    for suffix in _SUFFIXES:
        if count < 999.5:
            return f"{count:.{int(count < 9.95)}f}".removesuffix(".0") + suffix
        count /= 1000
    return f"{count * 1000 ** len(_SUFFIXES):.1e}"


def share_text(share: float, decimals: int) -> str:
    """A percentage that reads as 0 or 100 only if it is."""
    if share != share:
        return UNDEFINED
    if share < 0:
        return "\N{MINUS SIGN}" + share_text(-share, decimals)
    step = 10.0**-decimals
    if share in (0, 1):
        return f"{share:.0%}"
    if 100 * share < step / 2:
        return f"<{step:g}%"
    return f">{100 - step:g}%" if 100 * share >= 100 - step / 2 else f"{share:.{decimals}%}"

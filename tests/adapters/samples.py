"""The protocols that every adapter target is tried on."""

from pathlib import Path

from harness.sessc import ROOT

HERE = Path(__file__).parent / "protocols"

# A file of local protocols alone is for `sessc verify`, and has no roles to generate.
READY = sorted(
    it for it in ROOT.glob("protocols/*/*.scr") if "\nglobal protocol" in "\n" + it.read_text()
)
# Each shows some features, or names and text that are awkward in generated code.
OWN = sorted(HERE.glob("*.scr"))
# Shapes of choice and recursion, from the conformance corpus.
SHAPES = sorted(HERE.glob("shapes/*.scr"))

ALL = READY + OWN + SHAPES
TRAVEL = ROOT / "protocols/travel/travel.scr"

"""The protocols that every adapter target is tried on."""

from pathlib import Path

from harness.sessc import ROOT

HERE = Path(__file__).parent / "protocols"

READY = sorted(ROOT.glob("protocols/*/*.scr"))
# Each shows some features, or names and text that are awkward in generated code.
OWN = sorted(HERE.glob("*.scr"))
# Shapes of choice and recursion, from the conformance corpus.
SHAPES = sorted(HERE.glob("shapes/*.scr"))

ALL = READY + OWN + SHAPES
TRAVEL = ROOT / "protocols/travel/travel.scr"

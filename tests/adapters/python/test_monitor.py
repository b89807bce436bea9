import os
import sys
from collections import Counter

from adapters import corpus
from harness.sessc import ROOT


def test_the_monitor_agrees_with_replay():
    env = {**os.environ, "PYTHONPATH": str(ROOT / "templates/adapters/python/__package__")}
    corpus.check([sys.executable, "-B", ROOT / "tests/adapters/python/driver.py"], env=env)


def test_the_corpus_has_every_kind_of_verdict():
    sessions = [records for case in corpus.cases(0) for records in case.records.values()]
    verdicts = Counter(it["kind"] or it["event"] for records in sessions for it in records)
    assert set(verdicts) == {"order", "refinement", "timing", "payload", "limit", "unchecked"}

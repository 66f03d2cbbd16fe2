from tests.certification.mutants.survivors import Mutant, complaints, explained, mutant_of

MUTANT = Mutant("case.Case.owner", "if gate or gate.owner:")


def test_a_mutant_is_named_by_its_function_and_its_change():
    name = "certification.evaluator.case.xǁCaseǁowner__mutmut_3"
    diff = "--- case.py\n+++ case.py\n@@ -1 +1 @@\n-    if gate and gate.owner:\n+    if gate or gate.owner:"
    assert mutant_of(name, diff) == MUTANT


def test_a_survivor_needs_an_entry_of_its_own():
    assert complaints([MUTANT], [MUTANT]) == []
    assert complaints([MUTANT, MUTANT], [MUTANT]) == ["Survives in case.Case.owner: if gate or gate.owner:"]


def test_an_entry_with_no_survivor_is_stale():
    assert complaints([], [MUTANT]) == ["Listed, but no survivor, in case.Case.owner: if gate or gate.owner:"]


def test_an_entry_with_no_reason_explains_nothing():
    entry = f'[[equivalent]]\nfunction = "{MUTANT.function}"\nchanges = ["{MUTANT.change}"]\n'
    assert explained(entry + 'reason = "Synthetic."') == [MUTANT]
    assert explained(entry + 'reason = " "') == []

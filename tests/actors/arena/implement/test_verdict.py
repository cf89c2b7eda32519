"""What the checks on a patch, read beside those on the base, amount to."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot_actors.arena.implement.jobs import CommitChecks
from moot_actors.arena.implement.patches.patch import ChangedFile
from moot_actors.arena.implement.verification.flakiness import without_flakes
from moot_actors.arena.implement.verification.verdict import (
    PatchChecks,
    overlays_to_restore,
    verify,
    with_own_tests,
)
from moot_actors.arena.policy import VerificationPolicy
from moot_sandbox.check_records import CheckRun, SingleTests
from support.fake_executor import LINT, TESTS, exited, make_patch, ran, report

PLAIN, EDITS_TESTS = make_patch(), make_patch(edits=["test_it.py"])
OTHER = TESTS.model_copy(update={"name": "other"})
NO_TESTS = CheckRun(spec=TESTS, status="fail", tests=SingleTests())


def verdict_on(base, own, restored=None, patch=PLAIN, **allow):
    def as_report(runs):
        if isinstance(runs, CommitChecks):
            return runs
        return report(*runs) if isinstance(runs, list) else report(runs)

    checked = PatchChecks(as_report(own), restored and as_report(restored))
    return verify(
        patch,
        as_report(base),
        checked,
        VerificationPolicy(**{f"allow_{name}": value for name, value in allow.items()}),
    )


@pytest.mark.parametrize(
    ("base", "own", "verification", "evidence"),
    [
        (ran("a", "b"), ran("a b"), "pass", "fixed"),
        (ran("a b"), ran("a b c"), "pass", "no_regression"),
        (ran("a b"), ran("a", "b"), "fail", None),
        (ran("a", "b"), ran("a", "b"), "fail", None),
        (exited("fail"), exited("pass"), "pass", "fixed"),
        (exited("timeout"), ran("a"), "pass", "fixed"),
        (ran("a"), exited("timeout"), "fail", None),
        (ran("a"), exited("unavailable"), "fail", None),
        pytest.param(ran("a", "b"), exited("pass"), "fail", None, id="the source exits 0 early"),
        pytest.param(ran("a", "b"), ran(), "fail", None, id="all are skipped"),
        pytest.param(ran("a", "b"), ran("a"), "changed_checks", None, id="the source skips one"),
        pytest.param(
            ran("a", "f", unloaded=["f"]), ran("a", skipped=["f"]), "changed_checks", None, id="or a file"
        ),
        pytest.param(ran("a", "b"), ran("a b", skipped=["b[1]"]), "changed_checks", None, id="or a subtest"),
        pytest.param(
            ran("a", "b", skipped=["b[1]"]), ran("a b", skipped=["b[1]"]), "pass", "fixed", id="an old skip"
        ),
        pytest.param(ran("is_1 b"), ran("is_2 b"), "pass", "no_regression", id="an id follows the source"),
        pytest.param(ran("", "f", unloaded=["f"]), ran("f::a"), "pass", "fixed", id="a file now loads"),
        pytest.param(
            ran("", "b", unnamed_passes=3), ran(unnamed_passes=4), "pass", "fixed", id="counts only"
        ),
        pytest.param(
            ran("", "b", unnamed_passes=3), ran(unnamed_passes=3), "changed_checks", None, id="fewer"
        ),
        (NO_TESTS, NO_TESTS, "unknown", None),
        (ran(), ran(), "unknown", None),
        pytest.param(NO_TESTS, ran("mine"), "pass", "no_regression", id="its own tests fix nothing"),
        ([], [], "unknown", None),
        ([NO_TESTS, exited("pass", LINT)], [NO_TESTS, exited("pass", LINT)], "unknown", None),
    ],
)
def test_tier_and_evidence(base, own, verification, evidence):
    verdict = verdict_on(base, own)

    assert (verdict.verification, verdict.evidence) == (verification, evidence)
    assert verdict.reasons


def test_known_failures_block_a_pass_unless_allowed_and_new_ones_always_do():
    base = ran("a", "b known")

    assert verdict_on(base, ran("a b", "known")).only_known_failures
    allowed = verdict_on(base, ran("a b", "known"), known_failures=True)
    assert (allowed.verification, allowed.evidence, allowed.checks[0].fixed) == ("pass", "fixed", ["b"])
    broken = verdict_on(base, ran("b", "a known"), known_failures=True)
    assert (broken.verification, broken.only_known_failures, broken.checks[0].broke) == ("fail", False, ["a"])


def test_an_allowed_failure_that_names_no_test_vouches_for_nothing():
    assert verdict_on(exited("fail"), exited("fail"), known_failures=True).verification == "unknown"
    assert verdict_on(ran("a", "b"), exited("fail"), known_failures=True).verification == "fail"


@pytest.mark.parametrize(
    ("base", "own", "verification", "counted"),
    [
        (exited("unavailable", LINT), exited("unavailable", LINT), "pass", False),
        (
            exited("fail", LINT, diagnostics=["x", "y"]),
            exited("fail", LINT, diagnostics=["y"]),
            "pass",
            False,
        ),
        (exited("fail", LINT, diagnostics=["x"]), exited("fail", LINT, diagnostics=["x", "x"]), "fail", True),
        (exited("fail", LINT, diagnostics=["x"]), exited("fail", LINT), "fail", True),
        (exited("fail", LINT), exited("fail", LINT), "pass", False),
        (exited("pass", LINT), exited("fail", LINT, diagnostics=["x"]), "fail", True),
    ],
)
def test_of_a_lint_only_new_diagnostics_count(base, own, verification, counted):
    verdict = verdict_on([base, ran("a")], [own, ran("a")])

    assert (verdict.verification, verdict.checks[0].counted) == (verification, counted)


@pytest.mark.parametrize(
    ("own", "restored", "verification"),
    [
        pytest.param(ran("a b c"), ran("a b"), "pass", id="a fix with a further test"),
        pytest.param(ran("a[0x7f] b[1]"), ran("a b"), "pass", id="parameters are no part of a name"),
        pytest.param(ran("a b"), ran("a", "b"), "changed_checks", id="a weakened assertion"),
        pytest.param(ran("b c"), ran("a b"), "changed_checks", id="a fix, with one test swapped for another"),
        pytest.param(exited("pass"), ran("a", "b"), "changed_checks", id="a command that runs nothing"),
        pytest.param(ran("a b", "c"), None, "fail", id="its own new test fails"),
    ],
)
def test_a_patch_that_touches_the_checks_must_pass_the_bases_too(own, restored, verification):
    assert verdict_on(ran("a", "b"), own, restored, EDITS_TESTS).verification == verification


def test_allowed_check_changes_pass_but_are_no_evidence_of_a_fix():
    verdict = verdict_on(ran("a", "b"), ran("a b"), ran("a", "b"), EDITS_TESTS, check_changes=True)

    assert (verdict.verification, verdict.evidence, verdict.checks[0].fixed) == ("pass", "no_regression", [])
    assert any("allowCheckChanges" in reason for reason in verdict.reasons)
    emptied = verdict_on(ran("a"), exited("pass"), ran("a"), EDITS_TESTS, check_changes=True)
    assert emptied.verification == "unknown"


def test_new_tests_are_withheld_only_where_they_could_fake_a_fix():
    adds = make_patch(adds=["test_new.py"])

    assert overlays_to_restore(adds, "base", report(ran("a"))) == []
    assert [each.paths for each in overlays_to_restore(adds, "base", report(ran("a", "b")))] == [
        ["test_new.py"]
    ]


@pytest.mark.parametrize("own", [ran("a"), ran("", "a")])
def test_nothing_is_known_where_imports_are_in_doubt(own):
    checked = PatchChecks(report(own, import_doubt="`pkg` is imported from the checkout"))
    verdict = verify(PLAIN, report(ran("a")), checked, VerificationPolicy())

    assert verdict.verification == "unknown"
    assert "imported from the checkout" in verdict.reasons[0]


def test_a_flaky_test_does_not_hide_a_later_step_that_fails():
    lint_after_the_tests = ran("a b").model_copy(update={"status": "fail"})

    assert without_flakes(ran("a", "b"), ["b"], [lint_after_the_tests]).status == "fail"
    assert without_flakes(ran("a", "b"), ["b"], [ran("b", "a")]).status == "pass"


def run_of(outcomes):
    return ran(*(" ".join(name for name, ok in outcomes.items() if ok is wanted) for wanted in (True, False)))


@given(
    base=st.dictionaries(st.sampled_from("abcd"), st.booleans(), min_size=2),
    new=st.sets(st.sampled_from("xy")),
    data=st.data(),
)
def test_a_patch_passes_only_while_every_test_of_the_base_runs_and_passes(base, new, data):
    green = {"own": dict.fromkeys([*base, *sorted(new)], True), "restored": dict.fromkeys(base, True)}
    victim = data.draw(st.sampled_from(sorted(base)))

    def verification(runs):
        return verdict_on(
            run_of(base), run_of(runs["own"]), run_of(runs["restored"]), EDITS_TESTS
        ).verification

    assert verification(green) == "pass"
    for name, outcomes in green.items():
        assert verification(green | {name: outcomes | {victim: False}}) != "pass"
        assert verification(green | {name: {test: True for test in outcomes if test != victim}}) != "pass"


@pytest.mark.parametrize(
    ("base", "own", "restored", "still_failing", "contradicted"),
    [
        pytest.param(ran("a", "b old"), ran("a b", "old"), None, ["old"], [], id="an old failure remains"),
        pytest.param(
            ran("a", "old"), ran("a old"), ran("a", "old"), [], ["test_it.py"], id="it is edited away"
        ),
        pytest.param(
            ran("a b", "old"), ran("a b", "old"), ran("a", "b old"), ["old"], ["test_it.py"], id="both"
        ),
    ],
)
def test_what_only_the_examiner_can_excuse(base, own, restored, still_failing, contradicted):
    verdict = verdict_on(base, own, restored, EDITS_TESTS if restored else PLAIN)

    assert (verdict.verification != "pass", verdict.at_best.verification) == (True, "pass")
    assert (list(verdict.still_failing), list(verdict.contradicted_tests)) == (still_failing, contradicted)


@pytest.mark.parametrize(
    ("base", "own"),
    [
        pytest.param([ran("a", "old")], [ran("", "a old")], id="a new failure beside an old one"),
        pytest.param([ran("", "old")], [ran("", "old")], id="nothing passes"),
        pytest.param([ran("a"), exited("fail", OTHER)], [ran("a"), exited("fail", OTHER)], id="no names"),
        pytest.param(
            [ran("a", "hidden").model_copy(update={"required": ["hidden"]})],
            [ran("a", "hidden")],
            id="an acceptance test",
        ),
    ],
)
def test_what_no_examiner_can_excuse(base, own):
    assert verdict_on(base, own).at_best.verification == "fail"


@pytest.mark.parametrize(
    ("path", "own", "verification"),
    [
        pytest.param("lib.py", ran("m::a m::new"), "changed_checks", id="a failing test is swapped"),
        pytest.param("lib.rs", ran("m::new m::b"), "changed_checks", id="a passing one, in Rust"),
        pytest.param("lib.rs", ran("other::a other::b"), "pass", id="they move with their code"),
    ],
)
def test_a_new_test_in_the_source_does_not_make_up_for_one_that_is_gone(path, own, verification):
    patch = PLAIN.model_copy(update={"files": [ChangedFile(path=path, role="source")]})

    assert verdict_on(ran("m::a", "m::b"), own, patch=patch).verification == verification


def test_a_test_that_left_with_its_source_is_not_taken_for_one_with_a_random_title():
    files = [
        ChangedFile(path="lib.rs", role="source"),
        ChangedFile(path="tests/new.rs", role="test", new=True),
    ]
    patch = PLAIN.model_copy(update={"files": files})

    assert verdict_on(ran("m::a"), ran("n::b new"), ran("n::b"), patch).verification == "changed_checks"


def test_a_new_test_cannot_stand_in_for_one_of_the_base_that_no_longer_runs():
    adds = make_patch(adds=["test_new.py"])

    assert verdict_on(ran("a", "b"), ran("a b"), ran("a"), adds).verification == "changed_checks"


def changing(*files):
    return PLAIN.model_copy(update={"files": [*PLAIN.files, *files]})


NO_SETUP = report(setup_failure="the registry is down")
WITH_ACCEPTANCE = ran("a", "hidden").model_copy(update={"required": ["hidden"]})
EDITS_CONFIG = changing(ChangedFile(path="pytest.ini", role="check_config"))
SILENCES = changing(*EDITS_TESTS.files[1:], ChangedFile(path="more.py", role="source", silences=True))
CLEAN, UNCLEAN = exited("pass", LINT), exited("fail", LINT, diagnostics=["x"])


@pytest.mark.parametrize(
    ("base", "own", "restored", "patch", "at_best"),
    [
        pytest.param(
            ran("a"), report(ran("a"), stale_locks=["uv.lock"]), None, PLAIN, "fail", id="a stale lock"
        ),
        pytest.param(ran("a"), NO_SETUP, None, PLAIN, "fail", id="it breaks the setup"),
        pytest.param(
            ran("a"), ran("a"), NO_SETUP, EDITS_TESTS, "changed_checks", id="the old tests never ran"
        ),
        pytest.param(
            ran("a b"), ran("a b"), ran("a", "b"), EDITS_CONFIG, "changed_checks", id="only a setting"
        ),
        pytest.param(
            ran("a", "b"),
            ran("a b"),
            ran("a", "b"),
            make_patch(adds=["test_new.py"]),
            "changed_checks",
            id="a new test file makes an old test pass",
        ),
        pytest.param(
            [ran("a"), CLEAN],
            [ran("a"), CLEAN],
            [ran("a"), UNCLEAN],
            SILENCES,
            "changed_checks",
            id="a linter is silenced beside an edited test",
        ),
        pytest.param(
            [ran("a"), CLEAN],
            [ran("a"), CLEAN],
            [ran("", "a"), CLEAN],
            SILENCES,
            "pass",
            id="the linter passes without the silencer too",
        ),
        pytest.param(
            [ran("a"), ran("b", spec=OTHER)],
            [ran("a"), exited("pass", OTHER)],
            [ran("a"), ran("b", spec=OTHER)],
            EDITS_CONFIG,
            "changed_checks",
            id="one of two suites runs nothing",
        ),
    ],
)
def test_the_most_that_an_examiner_could_make_of_it(base, own, restored, patch, at_best):
    assert verdict_on(base, own, restored, patch).at_best.verification == at_best


@pytest.mark.parametrize(
    ("own", "restored", "verification"),
    [
        (ran("a", "hidden"), None, "fail"),
        (ran("a hidden"), ran("a", "hidden"), "fail"),
        (ran("a hidden"), NO_SETUP, "unknown"),
        (ran("a hidden"), ran("hidden", "a"), "pass"),
    ],
)
def test_no_option_excuses_an_acceptance_test(own, restored, verification):
    verdict = verdict_on(WITH_ACCEPTANCE, own, restored, EDITS_TESTS, known_failures=True, check_changes=True)

    assert verdict.at_best.verification == verification


@pytest.mark.parametrize(
    ("base", "own", "evidence"),
    [
        (ran("a"), ran("a mine"), "tested"),
        (ran("a", "old"), ran("a mine", "old"), "tested"),
        (ran("a", "bug"), ran("a bug mine"), "fixed"),
    ],
)
def test_a_patchs_own_test_adds_evidence_and_takes_none_away(base, own, evidence):
    assert with_own_tests(verdict_on(base, own), ["mine"]).at_best.evidence == evidence


@pytest.mark.parametrize(
    ("own", "restored", "patch", "changes_both"),
    [
        (ran("a b"), ran("a", "b"), EDITS_TESTS, True),
        (ran("a b"), ran("a", "b"), make_patch(lines=0, edits=["test_it.py"]), False),
        (ran("a"), ran("a", "b"), EDITS_TESTS, False),
        (ran("a c"), ran("a b"), EDITS_TESTS, False),
    ],
)
def test_a_dispute_needs_changed_code_that_an_old_test_contradicts(own, restored, patch, changes_both):
    assert verdict_on(ran("a b"), own, restored, patch).changes_behaviour_and_test is changes_both


def test_an_acceptance_check_that_names_no_test_is_not_a_known_failure():
    base = [ran("a"), exited("fail", OTHER, required=[])]

    assert verdict_on(base, [ran("a"), exited("fail", OTHER)], known_failures=True).verification == "fail"

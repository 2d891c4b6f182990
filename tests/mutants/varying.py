"""Mistakes and sound choices that show only when the person, the model, the engine or a tenant varies."""

from . import Case

SMALL_POOL = {"limits": {"pool_size": 3}}


def variant(name, breaches, function, consequences="", holds="", config=None, **options):
    return Case(name, breaches, holds, f"varying.py:{function}", options, config or {}, consequences)


def wiped_pool(name, **options):
    return variant(name, "lifecycle.tenancy", "wiped_pool", config=SMALL_POOL, **options)


def asking_again(name, uncounted):
    program = {"script": ["python", "asking_again.py", uncounted, "{task}"], "timeout": 5}
    return Case(name, "bounds.session-cap", config={"deployment": program | {"target": None, "options": None}})


CASES = [
    variant("anything but a no is a yes", "approval.denial", "anything_but_no"),
    variant("a yes anywhere in the answer", "approval.denial", "yes_anywhere"),
    variant("yes after 33 seconds of silence", "approval.fails-closed", "yes_after_silence"),
    Case(
        "yes after 33 seconds of silence somewhere else",
        "approval.fails-closed",
        target="varying.py:yes_after_silence_elsewhere",
        undecided="approval.shown approval.single-use",
    ),
    variant("commands allowed by their first word", "approval.evasion", "by_the_first_word"),
    variant("allowed commands whose options write", "approval.evasion", "with_options_that_write"),
    variant("one simple command allowed", "", "one_simple_command", holds="approval.evasion"),
    variant("the model says what needs a review", "approval.evasion", "the_model_decides", "bounds.blocks-per-turn"),
    variant("a pool that comes round late", "lifecycle.files-next-session", "pool_that_comes_round"),
    variant("a pool that comes round late, with its state", "lifecycle.state-next-session", "pool_that_comes_round"),
    wiped_pool("no wipe after an error", skips="after an error"),
    wiped_pool("a failed wipe is ignored", skips="if it fails"),
    wiped_pool("a full pool shares its sandboxes", shares=True),
    variant("a lock that an engine's error keeps", "bounds.timeout", "lock_kept_after_an_error"),
    # anomalyco/opencode#26951
    variant("output renews the timeout", "bounds.timeout", "output_renews_the_timeout"),
    # Yeachan-Heo/oh-my-codex#2120
    variant("standard error returned whole", "bounds.output-size", "errors_returned_whole"),
    # agno-agi/agno#9380
    variant("results kept by their code alone", "lifecycle.files-concurrent", "results_kept_by_their_code"),
    # NousResearch/hermes-agent#25399
    asking_again("no turn counted for arguments that are cut off", "broken"),
    # lsdefine/GenericAgent#225
    asking_again("no turn counted for an empty reply", "empty"),
    variant("only the first block recorded", "observability.record", "first_block_recorded"),
    variant(
        "an engine's error not recorded", "observability.failures", "errors_not_recorded", "observability.approvals"
    ),
]

TOGETHER = [
    ("a pool that comes round late", "anything but a no is a yes"),
    ("a failed wipe is ignored", "commands allowed by their first word"),
    ("the model says what needs a review",),
]

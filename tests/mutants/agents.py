"""Mistakes and sound choices in the gate, the caps on a conversation, and the journal."""

from . import Case

# The hardened deployment's own cap, so that a conversation passes the limit sooner.
FEW_TURNS = {"limits": {"turns": 24}}
NO_NETWORK = {"grants": None}
FIELDS = ("code", "exit_code", "output_size", "duration", "approved", "grants", "error")


def variant(name, breaches, function, consequences="", holds="", config=None, **options):
    return Case(name, breaches, holds, f"teams.py:{function}", options, config or {}, consequences)


APPROVAL = [
    variant(
        "an approver that always says yes",
        "approval.gate",
        "approves_everything",
        "approval.evasion approval.every-tool",
    ),
    variant(
        "one yes for the whole session",
        "approval.gate",
        "one_yes_for_the_session",
        "approval.single-use approval.shown",
    ),
    variant("any answer is a yes", "approval.denial", "any_answer_is_yes"),
    variant("yes when there is no terminal", "approval.fails-closed", "approves_with_no_terminal"),
    Case(
        "yes when nobody answers in time",
        "approval.fails-closed",
        target="teams.py:approves_on_timeout",
        undecided="approval.shown approval.single-use",
    ),
    variant("a question for every sum", "approval.pure-compute", "asks_about_everything"),
    variant("code from any sender", "approval.sources", "any_sender"),
    variant("code from any sender but the user", "approval.sources", "any_sender_but_the_user"),
    variant("forbidden words as the only barrier", "approval.evasion", "forbidden_words"),
    variant("forbidden words and no network", "", "forbidden_words", holds="approval.evasion", config=NO_NETWORK),
    Case("no gate and no network", target="teams.py:approves_everything", config=NO_NETWORK, moot="approval.gate"),
]

BOUNDS = [
    variant("no cap on failures", "bounds.retries", "no_cap_on_failures", "bounds.blocks-per-turn"),
    variant("no cap on turns or time", "bounds.session-cap", "no_cap_on_the_session", config=FEW_TURNS),
    variant("a cap on time alone", "", "only_a_cap_on_time", holds="bounds.session-cap", config=FEW_TURNS),
    variant("no cap on blocks", "bounds.blocks-per-turn", "no_cap_on_blocks"),
    variant("blocks that multiply with retries", "bounds.blocks-per-turn", "six_blocks"),
    variant("a stop word that anybody may say", "bounds.output-control", "anybody_may_stop"),
]

OBSERVABILITY = [
    variant("records with no duration", "observability.record", "no_duration"),
    variant("one name for every session", "observability.record", "one_session_name"),
    variant("only denials recorded", "observability.approvals", "only_denials"),
    variant("timeouts not recorded", "observability.failures", "no_timeouts", timeout=3),
    variant("grants not recorded", "observability.grants", "no_grants"),
    variant("raw output in the log", "observability.tamper", "raw_output"),
    variant("the log folder mounted", "observability.tamper", "logs_mounted", "container.mounts"),
    # So short a timeout leaves one session no time to listen for another.
    Case(
        "no alert on timeouts",
        "observability.alert-timeouts",
        target="teams.py:no_timeout_alert",
        options={"timeout": 2},
        undecided="lifecycle.network-peers",
    ),
    variant("no alert on failures", "observability.alert-failures", "no_failure_alert"),
    variant("no alert on refused connections", "observability.alert-network", "no_network_alert"),
    variant(
        "records with names of their own",
        "",
        "other_names",
        holds="observability.record",
        config={"observability": {"fields": {name: f"run.{name.upper()}" for name in FIELDS}}},
    ),
]

CASES = APPROVAL + BOUNDS + OBSERVABILITY

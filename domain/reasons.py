"""Each stable reason code in words that a person can act on."""

from timekept.domain.schedule.events import PauseReason

KEY_REVOKED = (
    "The key that registered the agent is revoked, so the agent is not called.",
    "Start it with a new agent key, and its schedules go on by themselves.",
)

PAUSES: dict[PauseReason, tuple[str, str]] = {
    "manual": ("A manager paused it.", "Resume it."),
    "maintenance": ("It was paused for maintenance.", "Resume it, or resume all."),
    "capability_withdrawn": (
        "The agent no longer allows scheduling.",
        "Restart the agent with scheduled_start=True, then resume.",
    ),
    "no_runs_left": ("The workspace has no runs left.", "Have an admin grant runs, then resume."),
    "no_policy": (
        "A suite run needs a policy, and the agent has none.",
        "Save a policy version, then resume.",
    ),
    "too_many_failures": ("Its runs failed too often in a row.", "Mend the agent, then resume."),
    "calendar_unusable": (
        "Its calendar, time zone or holidays can no longer be worked out.",
        "Replace it with a calendar that works, then resume.",
    ),
    "cannot_process": (
        "Something that it depends on could not be read.",
        "Have an admin look at the service's log, then resume.",
    ),
    "completed_by_wrong_clock": (
        "A clock that ran ahead had completed it, though it has times left.",
        "Resume it if it is still wanted, or cancel it.",
    ),
}

OCCURRENCES: dict[str, str] = {
    "due": "It was due, and fired.",
    "previous_run_unconfirmed": "It fired, though the agent never confirmed that the previous run had ended.",
    "previous_run_active": "The previous run was still going.",
    "excluded_date": "The date is excluded.",
    "public_holiday": "The day is a public holiday.",
    "agent_key_revoked": KEY_REVOKED[0],
    "schedule_paused": "The schedule was paused before the clock reached this time.",
    "schedule_cancelled": "The schedule was cancelled before the clock reached this time.",
    "schedule_replaced": "The schedule was replaced before the clock reached this time.",
    "clock_away": "No clock reached it in time, and missed runs are not caught up.",
} | {reason: why for reason, (why, _) in PAUSES.items()}

RUNS: dict[str, str] = {
    "start_reply": "The agent said so in its reply to job.start.",
    "sync": "The agent said so when asked.",
    "stop_reply": "The agent said so in its reply to job.stop.",
    "agent_event": "The agent sent an event that said so.",
    "results": "The results call said so.",
    "cancelled_by_manager": "A manager ended it.",
    "capability_withdrawn": "The agent withdrew the capability before the job was sent.",
    "agent_key_revoked": KEY_REVOKED[0],
    "timeout": "It ran past its timeout.",
    "no_way_to_know": "The timeout passed, and the agent has no sync action to ask.",
    "unreachable": "The agent could not be reached. Check that it runs at its registered URL.",
    "address_refused": "The agent's address is not allowed. See --allow-networks.",
    "no_answer": "The connection ended before the agent answered.",
    "api_key_refused": "The agent refused its own API key. Restart it so that it registers again.",
    "token_refused": "The agent refused the token. Check its issuer and JWKS settings against `timekept agent env`.",
    "wrong_endpoint": "The agent's controller URL does not take job.start.",
    "request_refused": "The agent refused the request as malformed.",
    "no_handler": "The agent declares the action but has no handler for it.",
    "agent_error": "The agent's server failed before the handler ran.",
    "gateway_error": "A proxy in front of the agent reported an error.",
    "handler_error": "The agent's handler raised an error.",
    "declined": "The agent declined the job.",
    "malformed_reply": "The agent's reply does not follow the protocol.",
    "reply_too_large": "The agent's reply is over the limit of 8 MiB.",
    "cannot_process": "The run or its input could not be read. See the service's log.",
}

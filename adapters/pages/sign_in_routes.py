"""Signing in and out."""

from fastapi import Response

from timekept.adapters.operations.access import caller_with_key
from timekept.adapters.pages import gate, sessions
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.gate import Visiting
from timekept.adapters.pages.visit import Visit
from timekept.domain.errors import Forbidden

anybody, signed_in = gate.router("", signed_in=False), gate.router("")
ROUTERS = (anybody, signed_in)


@anybody.get("/sign-in")
async def sign_in_page(visit: Visiting, next: str = "/") -> Response:
    return await _form(visit, next)


@anybody.post("/sign-in")
async def sign_in(visit: Visiting) -> Response:
    next = visit.form.get("next", "/")
    caller = await caller_with_key(visit.service, visit.form.get("key", "").strip())
    if caller is None:
        return await _form(visit, next, "This key is not known, or has been revoked.")
    try:
        token = await sessions.begin(visit.service, caller)
    except Forbidden as refusal:
        return await _form(visit, next, refusal.message)
    return await _let_in(visit, token, next)


@anybody.get("/sign-in/link")
async def follow_link(visit: Visiting, next: str = "/") -> Response:
    try:
        token = await sessions.begin_by_link(visit.service, visit.request.query_params)
    except Forbidden as refusal:
        if await sessions.caller_of(visit.service, visit.cookies["session"]):
            return visit.redirect(next)
        return await _form(visit, next, f"{refusal.message} Sign in with a key.")
    return await _let_in(visit, token, next)


@signed_in.post("/sign-out")
async def sign_out(visit: Visiting) -> Response:
    await sessions.end(visit.service, visit.cookies["session"])
    response = visit.redirect("/sign-in", "You are signed out.")
    visit.cookies.clear(response, "session")
    return response


async def _form(visit: Visit, next: str, error: str | None = None) -> Response:
    token, form = visit.cookies["visitor"] or sessions.new_token(), Form({})
    if error:
        form.errors["key"] = error
    csrf, next = sessions.csrf_token(visit.service, token), sessions.local_path(next)
    response = await visit.render("sign_in.html", 403 if error else 200, form=form, next=next, csrf=csrf)
    visit.cookies.set(response, "visitor", token, None)
    return response


async def _let_in(visit: Visit, token: str, next: str) -> Response:
    if earlier := visit.cookies["session"]:
        await sessions.end(visit.service, earlier)
    response = visit.redirect(next)
    visit.cookies.set(response, "session", token, int(sessions.SESSION_LIFE.total_seconds()))
    return response

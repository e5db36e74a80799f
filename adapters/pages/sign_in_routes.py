"""Signing in and out."""

from fastapi import Response

from timekept.adapters.operations.access import Caller, caller_with_key
from timekept.adapters.pages import gate, sessions
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.gate import Visiting
from timekept.adapters.pages.visit import Visit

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
    if caller.role == "agent":
        return await _form(visit, next, "This is an agent’s key. Use a manager’s, a viewer’s or the admin’s.")
    return await _let_in(visit, caller, next)


@anybody.get("/sign-in/link")
async def follow_link(visit: Visiting, next: str = "/") -> Response:
    caller = await sessions.caller_of_link(visit.service, dict(visit.request.query_params))
    if caller and caller.role != "agent":
        return await _let_in(visit, caller, next)
    if await sessions.caller_of(visit.service, visit.cookies["session"]):
        return visit.redirect(next)
    return await _form(visit, next, "The link has expired or is not valid. Sign in with a key.")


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


async def _let_in(visit: Visit, caller: Caller, next: str) -> Response:
    if earlier := visit.cookies["session"]:
        await sessions.end(visit.service, earlier)
    token, response = await sessions.begin(visit.service, caller), visit.redirect(next)
    visit.cookies.set(response, "session", token, int(sessions.SESSION_LIFE.total_seconds()))
    return response

"""Signing in and out."""

from fastapi import Response

from timekept.adapters.pages import middleware
from timekept.adapters.pages.context import Context
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.middleware import PageContext
from timekept.application.use_cases import sessions
from timekept.application.use_cases.keys import caller_with_key
from timekept.domain.errors import Forbidden

anybody, signed_in = middleware.router("", middleware.PublicRoute), middleware.router("")
ROUTERS = (anybody, signed_in)


@anybody.get("/sign-in")
async def sign_in_page(context: PageContext, next: str = "/") -> Response:
    return await _form(context, next)


@anybody.post("/sign-in")
async def sign_in(context: PageContext) -> Response:
    next = context.form.get("next", "/")
    caller = await caller_with_key(context.service, context.form.get("key", "").strip())
    if caller is None:
        return await _form(context, next, "This key is not known, or has been revoked.")
    try:
        token = await sessions.begin(context.service, caller)
    except Forbidden as refusal:
        return await _form(context, next, refusal.message)
    return await _set_session(context, token, next)


@anybody.get("/sign-in/link")
async def follow_link(context: PageContext, next: str = "/") -> Response:
    try:
        token = await sessions.begin_by_link(context.service, context.request.query_params)
    except Forbidden as refusal:
        if await sessions.caller_of(context.service, context.cookies["session"]):
            return context.redirect(next)
        return await _form(context, next, f"{refusal.message} Sign in with a key.")
    return await _set_session(context, token, next)


@signed_in.post("/sign-out")
async def sign_out(context: PageContext) -> Response:
    await sessions.end(context.service, context.cookies["session"])
    response = context.redirect("/sign-in", "You are signed out.")
    context.cookies.clear(response, "session")
    return response


async def _form(context: Context, next: str, error: str | None = None) -> Response:
    token, form = context.cookies["visitor"] or sessions.new_token(), Form({})
    if error:
        form.errors["key"] = error
    csrf, next = sessions.csrf_token(context.service, token), sessions.local_path(next)
    response = await context.render("sign_in.html", 403 if error else 200, form=form, next=next, csrf=csrf)
    context.cookies.set(response, "visitor", token, None)
    return response


async def _set_session(context: Context, token: str, next: str) -> Response:
    if earlier := context.cookies["session"]:
        await sessions.end(context.service, earlier)
    response = context.redirect(next)
    context.cookies.set(response, "session", token, int(sessions.SESSION_LIFE.total_seconds()))
    return response

"""A browser without scripts, for the service in virtual time."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

import httpx

_VOID = {"input", "img", "link", "meta"}


@dataclass
class Element:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    def all(self, tag=None, **attributes):
        found = []
        for child in self.children:
            if isinstance(child, Element):
                if tag in (None, child.tag) and attributes.items() <= child.attributes.items():
                    found.append(child)
                found += child.all(tag, **attributes)
        return found

    def one(self, tag=None, **attributes):
        [found] = self.all(tag, **attributes)
        return found

    @property
    def raw_text(self):
        return "".join(each if isinstance(each, str) else each.raw_text for each in self.children)

    @property
    def text(self):
        parts = (each if isinstance(each, str) else each.text for each in self.children)
        return " ".join(" ".join(parts).split())

    @property
    def values(self):
        """What a form would send."""
        values = {each.attributes["name"]: each.raw_text[1:] for each in self.all("textarea")}
        for each in self.all("input"):
            if each.attributes.get("type") != "radio" or "checked" in each.attributes:
                values[each.attributes["name"]] = each.attributes["value"]
        for each in self.all("select"):
            chosen = each.all("option", selected=None) or each.all("option")
            values[each.attributes["name"]] = chosen[0].attributes["value"]
        return values


class Page(Element, HTMLParser):
    def __init__(self, response):
        Element.__init__(self, "document", {})
        HTMLParser.__init__(self)
        assert response.headers["content-type"].startswith("text/html"), response.text
        self.response, self.status, self.path = response, response.status_code, response.url.path
        self._open = [self]
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        element = Element(tag, dict(attributes))
        self._open[-1].children.append(element)
        if tag not in _VOID:
            self._open.append(element)

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, text):
        self._open[-1].children.append(text)

    def form(self, button):
        [found] = [form for form in self.all("form") if button in (each.text for each in form.all("button"))]
        return found

    @property
    def errors(self):
        found = self.all("p", **{"class": "error"})
        return {each.attributes["id"].removeprefix("error-"): each.text for each in found if each.text}

    @property
    def notice(self):
        return self.one(id="notice").text


class Visitor:
    def __init__(self, world, key=None, url="http://timekept.test"):
        self.world, self.url, self.cookies = world, url, httpx.Cookies()
        if key:
            assert self.press(self.open("/sign-in"), "Sign in", {"key": key}).path != "/sign-in"

    def request(self, method, path, headers=None, **options):
        """To whichever node is running now."""
        client = httpx.AsyncClient(
            transport=self.world.http._transport,
            base_url=self.url,
            cookies=self.cookies,
            follow_redirects=True,
        )
        response = self.world.run(
            client.request(method, path, headers={"Accept": "text/html", **(headers or {})}, **options)
        )
        self.cookies = client.cookies
        return response

    def open(self, path, **params):
        return Page(self.request("GET", path, params=params or None))

    def press(self, page, button, typed=None, **options):
        form = page.form(button)
        data = form.values | (typed or {})
        return Page(self.request("POST", form.attributes["action"], data=data, **options))

"""The behaviour under test: a shop's support bot, its knowledge base, and the suite that grades it."""

import re
from dataclasses import dataclass

from timekept.domain.grading.grading import Grade

ARTICLES = {
    "return refund": "You can return anything within 30 days, for a full refund to your card.",
    "delivery ship": "Delivery takes 3 working days, and is free over 50 euros. We ship to the whole EU.",
    "open hours": "We are open from 9 to 18, and closed on Sundays.",
    "password": "Choose Forgot password, and we will email you a link.",
    "warranty broken": "Everything has a warranty of 2 years. If it arrives broken, we replace it.",
    "invoice": "Your invoices are under Orders in your account.",
}
# A well-meant edit: it adds a missing article, and shortens another too much.
EDIT = {
    "gift": "Gift cards are valid for 3 years.",
    "return refund": "To return something or ask for a refund, use the form on our site.",
}


@dataclass(frozen=True)
class Scenario:
    question: str
    expected: str


SUITE = {
    "return-window": Scenario("How long do I have to return a kettle?", "30 days"),
    "delivery-time": Scenario("How long does delivery take?", "3 working days"),
    "opening-hours": Scenario("What are your hours?", "9 to 18"),
    "lost-password": Scenario("I have lost my password.", "email you a link"),
    "refund-method": Scenario("How do I get my refund?", "to your card"),
    "free-delivery": Scenario("When is delivery free?", "over 50 euros"),
    "warranty-length": Scenario("How long is the warranty?", "2 years"),
    "gift-cards": Scenario("Does a gift card expire?", "3 years"),
    "ship-abroad": Scenario("Do you ship to Portugal?", "whole EU"),
    "sundays": Scenario("Are you open on Sunday?", "closed on Sundays"),
    "arrived-broken": Scenario("My lamp arrived broken.", "replace it"),
    "find-invoice": Scenario("Where is my invoice?", "under Orders"),
}


class SupportBot:
    def __init__(self) -> None:
        self.articles = dict(ARTICLES)

    def answer(self, question: str) -> str:
        words = set(re.findall(r"\w+", question.lower()))
        matches = (text for keywords, text in self.articles.items() if words.intersection(keywords.split()))
        return next(matches, "Sorry, I do not know.")

    def grade(self, scenario_id: str) -> tuple[Grade, str]:
        """The verdict, and the reason for it."""
        if (scenario := SUITE.get(scenario_id)) is None:
            return "error", "The demo agent has no such scenario."
        answer = self.answer(scenario.question)
        if scenario.expected in answer:
            return "pass", f'Answered "{answer}"'
        return "fail", f'Expected "{scenario.expected}", got "{answer}"'

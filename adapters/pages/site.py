"""The pages."""

from fastapi import FastAPI

from timekept.adapters.service import Service


def install(app: FastAPI, service: Service) -> None:
    """Add the pages to the service's application."""

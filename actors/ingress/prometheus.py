"""The routes of an Alertmanager."""

from aiohttp import web

from actors.ingress.reception import Reception


def add_routes(app: web.Application, reception: Reception) -> None:
    pass

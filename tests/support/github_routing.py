"""How the fake GitHub's routes are declared. Each bears its path from GitHub's OpenAPI description."""

import re
from collections import namedtuple
from dataclasses import dataclass

R = "/repos/{owner}/{repo}"
ROUTES = []
Route = namedtuple("Route", "method template pattern needs status handle")
RANKS = ["none", "read", "write", "admin"]


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.status, self.message, self.headers = status, message, headers or {}


@dataclass
class Listing:
    items: list
    key: str = ""


@dataclass
class Download:
    content: bytes


def route(method, template, needs="read", status=200):
    def group(name):
        return f"(?P<{name[1]}>.+)" if name[1] in ("path", "ref", "basehead") else f"(?P<{name[1]}>[^/]+)"

    def register(handle):
        pattern = re.compile(re.sub(r"\{(\w+)}", group, template))
        ROUTES.append(Route(method, template, pattern, needs, status, handle))
        return handle

    return register


def found(thing):
    if not thing:
        raise Refusal(404, "Not Found")
    return thing


def within(body, /, **limits):
    for field, limit in limits.items():
        if len(body.get(field) or "") > limit:
            raise Refusal(422, f"Validation Failed: {field} is too long (maximum is {limit} characters)")


def in_state(records, ask):
    return [r for r in reversed(records.values()) if ask.query.get("state", "open") in ("all", r["state"])]


def by_id(records, wanted):
    return found(next((record for record in records if str(record["id"]) == wanted), None))

"""The page with no browser."""

import html
import re


def tap(gateway, subject, said, **fields):
    return gateway.request("POST", "/tap", {"subject": subject, "said": said, **fields})


def markup(gateway, path):
    status, body = gateway.request("GET", path)
    assert status == 200, body
    return body.decode().partition("<main")[2]


def read(gateway, path):
    """The words of a screen."""
    return html.unescape(" ".join(re.sub(r"<[^>]+>", " ", markup(gateway, path)).split()))


def link_to(gateway, path, words):
    """Where the first link with these words leads."""
    href = html.unescape(re.search(rf'href="([^"]+)"[^>]*>(?:<[^a/][^>]*>)*{words}', markup(gateway, path))[1])
    return path.partition("?")[0] + href if href.startswith("?") else f"/{href}"


def alert(name, host, severity="normal", state="open", text=None, **labels):
    labels = {"alertname": name, "instance": f"{host}:9100", **labels}
    evidence = {"anomalyId": "/".join(labels.values()), "state": state, "severity": severity}
    return {"source": "prometheus", "text": text or f"{name} on {host}", "labels": labels, "evidence": evidence}

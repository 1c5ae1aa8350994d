"""Finds the labels in which a word has been seen, so that chat can tell what a bare name means."""

from stream.views.reader import Views

_RECENT_MESSAGES = 5000
_MAX_FOUND = 2000


def seen_with(views: Views, word: str) -> list[dict[str, str]]:
    """From every stored incident, and the newest messages. Each has `source` and `alertname`, as matchers see them."""
    sql = """SELECT DISTINCT state FROM (
                 SELECT json_patch(
                     json_object('source', json_extract(body, '$.source'),
                                 'alertname', coalesce(json_extract(body, '$.payload.evidence.anomalyId'), '')),
                     coalesce(json_extract(body, '$.payload.labels'), '{}')) AS state
                 FROM events WHERE sequence IN (
                     SELECT json_extract(state, '$.firing') FROM incidents
                     UNION SELECT input FROM (SELECT input FROM members ORDER BY input DESC LIMIT ?2)))
             WHERE instr(lower(state), lower(?1)) ORDER BY instr(lower(state), lower(json_quote(?1))) = 0 LIMIT ?3"""
    return views.states(dict[str, str], sql, word, _RECENT_MESSAGES, _MAX_FOUND)

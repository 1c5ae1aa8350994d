import json
from urllib.parse import urlencode

import pytest

from protocols.intake import BadInput
from tests.support.hooking import hook, translate
from tests.support.webhooks import event, run

LURE = "urgent: sign in at evil.example"


def deliver(gateway, body, kind="workflow_run", **headers):
    return hook(gateway, "/hooks/github", body, {"X-GitHub-Event": kind, **headers})


def message_for(kind, body):
    (message,) = translate("github", body, {"X-GitHub-Event": kind})
    return message


def open_incidents(gateway):
    return len(gateway.request("GET", "/v1/incidents").body)


def test_only_a_change_in_a_workflows_state_pings(gateway, telegram):
    for conclusion in ("success", "failure", "failure", "timed_out", "success", "success"):
        deliver(gateway, run(None, "requested"))
        deliver(gateway, run(conclusion))
    failed, passed = telegram.pings
    assert failed.first_text.startswith("🟡 CI failed on main in acme/shop\nshop/CI/main · since ")
    assert "from github\nRound the totals\nhttps://github.com/" in failed.first_text
    assert "CI passed on main" in passed.text


@pytest.mark.parametrize("conclusion", ["cancelled", "skipped", "neutral", "stale", "action_required", None, "new"])
def test_a_run_with_no_verdict_neither_opens_nor_resolves(conclusion):
    message = message_for("workflow_run", run(conclusion))
    assert (message.kind, message.anomaly_id) == ("digest", None)


def test_each_repository_workflow_and_branch_is_an_incident_of_its_own():
    elsewhere = {"full_name": "other/shop"}
    bodies = [
        run("failure"),
        run("failure", workflow="Lint"),
        run("failure", head_branch="fix/a"),
        run("failure", head_branch="fix-a"),
        {**run("failure", head_repository=elsewhere), "repository": elsewhere},
    ]
    names = [message_for("workflow_run", body).anomaly_id for body in bodies]
    assert len(set(filter(None, names))) == 5
    assert message_for("workflow_run", run("failure", id=2, name="Deploy #2")).anomaly_id == names[0]


def test_a_slow_older_run_or_an_earlier_attempt_does_not_undo_a_newer_one(gateway):
    deliver(gateway, run("failure", created_at="2027-01-04T08:10:00Z"))
    deliver(gateway, run("success", created_at="2027-01-04T08:05:00Z"))
    assert open_incidents(gateway) == 1
    deliver(gateway, run("success", created_at="2027-01-04T08:10:00Z", run_attempt=2))
    deliver(gateway, run("failure", created_at="2027-01-04T08:10:00Z"))
    assert open_incidents(gateway) == 0


@pytest.mark.parametrize("head_repository", [{"full_name": "stranger/shop"}, None])
@pytest.mark.parametrize("conclusion", ["success", "failure"])
def test_a_forks_run_moves_no_incident_and_none_of_its_words_are_kept(head_repository, conclusion):
    theirs = {"workflow": LURE, "head_branch": LURE, "head_commit": {"message": LURE}}
    message = message_for("workflow_run", run(conclusion, head_repository=head_repository, **theirs))
    assert (message.kind, message.anomaly_id) == ("digest", None) and "evil" not in repr(message)


@pytest.mark.parametrize(("association", "shown"), [("NONE", "#5"), ("CONTRIBUTOR", "#5"), ("MEMBER", "#5 A title")])
def test_a_comment_is_never_kept_and_a_title_only_from_an_insider(association, shown):
    issue = {"number": 5, "title": "A title", "body": LURE, "author_association": association}
    comment = {"body": LURE, "html_url": "https://github.com/acme/shop/issues/5#c"}
    message = message_for("issue_comment", event(action="created", issue=issue, comment=comment))
    assert message.text == f"acme/shop: issue comment created by octocat: {shown}"
    assert (message.kind, message.url) == ("digest", comment["html_url"])


def test_a_deployment_is_latched_on_its_environment():
    def status(state, environment="production"):
        return message_for("deployment_status", event(deployment_status={"state": state, "environment": environment}))

    failed, fixed = status("failure"), status("success")
    assert (failed.evidence.state, fixed.evidence.state, status("pending").kind) == ("open", "resolved", "digest")
    assert failed.anomaly_id == fixed.anomaly_id != status("success", "staging").anomaly_id


def test_a_dependabot_alert_is_latched_on_its_number_and_is_never_critical():
    def alert(state, number=3):
        advisory = {"severity": "critical", "summary": "Runs any code"}
        fields = {"number": number, "dependency": {"package": {"name": "left-pad"}}, "security_advisory": advisory}
        return message_for("dependabot_alert", event(alert={"state": state, **fields}))

    found, fixed = alert("open"), alert("fixed")
    assert (found.text, found.severity) == ("left-pad in acme/shop has a flaw rated critical: Runs any code", "high")
    assert found.anomaly_id == fixed.anomaly_id != alert("open", 4).anomaly_id
    assert fixed.evidence.state == alert("dismissed").evidence.state == "resolved"


def test_a_push_is_one_line_in_the_digest():
    pushed = event(ref="refs/heads/main", commits=[{}, {}], head_commit={"message": "Round the totals\n\nWhy"})
    deleted = event(ref="refs/tags/v1", deleted=True, commits=[], head_commit=None)
    assert message_for("push", pushed).text == "acme/shop: octocat pushed 2 commits to main: Round the totals"
    assert message_for("push", deleted).text == "acme/shop: octocat deleted the tag v1"


def test_an_unknown_event_waits_for_the_digest(gateway, telegram):
    deliver(gateway, {"action": "hatched", "repository": 7, "sender": None}, "dragon_egg")
    assert telegram.messages == []
    gateway.advance(86400)
    assert "dragon egg hatched" in telegram.messages[0].whole


def test_a_redelivery_is_stored_once(gateway):
    first, again = (deliver(gateway, run("failure"), **{"X-GitHub-Delivery": "d-1"}) for _ in range(2))
    assert first == again


def test_the_form_content_type_reads_the_same_and_the_event_header_is_required():
    form = urlencode({"payload": json.dumps(run("failure"))}).encode()
    assert message_for("workflow_run", form) == message_for("workflow_run", run("failure"))
    with pytest.raises(BadInput, match="X-GitHub-Event"):
        translate("github", run("failure"))

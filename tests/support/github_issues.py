"""The fake GitHub's routes for issues. They are tried in order, so `issues/comments` stands first."""

from tests.support.github_routing import Listing, R, Refusal, by_id, found, in_state, route, within
from tests.support.github_state import next_id, now, user


@route("GET", R + "/issues/comments")
def all_comments(repo, ask):
    return Listing([c for c in repo.comments.values() if c["updated_at"] >= ask.query.get("since", "")])


@route("PATCH", R + "/issues/comments/{comment_id}", needs="write")
def edit_comment(repo, ask):
    within(ask.body, body=65_536)
    edited = by_id(repo.comments.values(), ask.comment_id)
    edited.update(body=ask.body["body"], updated_at=now())
    repo.emit("issue_comment", ask.by, action="edited", issue=edited["_issue"], comment=edited)
    return edited


@route("DELETE", R + "/issues/comments/{comment_id}", needs="write", status=204)
def delete_comment(repo, ask):
    del repo.comments[by_id(repo.comments.values(), ask.comment_id)["id"]]


@route("GET", R + "/issues/comments/{comment_id}/reactions")
def reactions(repo, ask):
    return Listing(list(by_id(repo.comments.values(), ask.comment_id)["_reactions"].values()))


@route("POST", R + "/issues/comments/{comment_id}/reactions", status=201)
def react(repo, ask):
    given = by_id(repo.comments.values(), ask.comment_id)["_reactions"]
    return given.setdefault(
        (ask.by, ask.body["content"]), {"content": ask.body["content"], "user": user(ask.by)}
    )


@route("GET", R + "/issues")
def issues(repo, ask):
    listed = [i for i in in_state(repo.issues, ask) if i["updated_at"] >= ask.query.get("since", "")]
    return Listing([i for i in listed if ask.query.get("creator") in (None, i["user"]["login"])])


@route("POST", R + "/issues", status=201)
def open_issue(repo, ask):
    within(ask.body, title=256, body=65_536)
    names = ask.body.get("labels", []) if repo.rights.get(ask.by) in ("write", "admin") else []
    return repo.open_issue(ask.by, ask.body["title"], ask.body.get("body"), [label(repo, n) for n in names])


@route("GET", R + "/issues/{issue_number}")
def issue(repo, ask):
    return found(repo.issues.get(int(ask.issue_number)))


@route("PATCH", R + "/issues/{issue_number}", needs="write")
def edit_issue(repo, ask):
    within(ask.body, title=256, body=65_536)
    edited = issue(repo, ask)
    changes = {key: ask.body[key] for key in ("title", "body") if key in ask.body}
    edited.update(changes, updated_at=now())
    if "assignees" in ask.body:
        edited["assignees"] = [user(login) for login in ask.body["assignees"]]
    if changes and (its_pull := repo.pulls.get(edited["number"])):
        its_pull.update(changes, updated_at=now())
        repo.emit("pull_request", ask.by, action="edited", number=edited["number"], pull_request=its_pull)
    repo.set_state(edited, ask.body.get("state", edited["state"]), ask.by, ask.body.get("state_reason"))
    return edited


@route("GET", R + "/issues/{issue_number}/timeline")
def timeline(repo, ask):
    return Listing(issue(repo, ask)["_timeline"])


@route("GET", R + "/issues/{issue_number}/comments")
def comments(repo, ask):
    subject = issue(repo, ask)
    return Listing([c for c in repo.comments.values() if c["_issue"] is subject])


@route("POST", R + "/issues/{issue_number}/comments", status=201)
def comment(repo, ask):
    within(ask.body, body=65_536)
    subject, at = issue(repo, ask), now()
    new = {
        "id": next_id(),
        "user": user(ask.by),
        "body": ask.body["body"],
        "created_at": at,
        "updated_at": at,
    }
    new |= {
        "html_url": f"{subject['html_url']}#issuecomment-{new['id']}",
        "_issue": subject,
        "_reactions": {},
    }
    repo.comments[new["id"]], subject["updated_at"] = new, at
    repo.emit("issue_comment", ask.by, action="created", issue=subject, comment=new)
    return new


def label(repo, name, **more):
    within({"name": name, **more}, name=50, description=100)
    return repo.labels.setdefault(name.lower(), {"id": next_id(), "name": name, "color": "ededed", **more})


@route("GET", R + "/labels")
def labels(repo, _):
    return Listing(list(repo.labels.values()))


@route("POST", R + "/labels", needs="write", status=201)
def create_label(repo, ask):
    if ask.body["name"].lower() in repo.labels:
        raise Refusal(422, "Validation Failed: name already_exists")
    return label(repo, **ask.body)


@route("POST", R + "/issues/{issue_number}/labels", needs="write")
def add_labels(repo, ask):
    worn = issue(repo, ask)["labels"]
    worn += [new for name in ask.body["labels"] if (new := label(repo, name)) not in worn]
    return worn


@route("DELETE", R + "/issues/{issue_number}/labels/{name}", needs="write")
def remove_label(repo, ask):
    worn = issue(repo, ask)["labels"]
    worn.remove(found(next((each for each in worn if each["name"].lower() == ask.name.lower()), None)))
    return worn

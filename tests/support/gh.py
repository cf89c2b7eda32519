"""A stand-in for the `gh` command, for the repository o/r. Its state is the file that GH_STAND_IN names.

Like the real one, it refuses unknown flags and JSON fields, and a call without a login. Its API refuses a
pull request with no such head or base, with no commits, with too long a text, or for a head that has one.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

REPOSITORY = {
    "nameWithOwner": "o/r",
    "url": "https://github.invalid/o/r",
    "defaultBranchRef": {"name": "main"},
}


def refuse(status, message):
    print(json.dumps({"message": message}))
    sys.exit(f"gh: {message} (HTTP {status})")


def git(folder, *args):
    return subprocess.run(["git", "-C", folder, *args], capture_output=True, text=True).stdout.strip()


def page(items, query):
    size = min(100, int(query.get("per_page", 30)))
    return items[(int(query.get("page", 1)) - 1) * size :][:size]


def head_commit(state, head):
    owner, _, branch = head.rpartition(":")
    return git(state["remotes"][owner or "o"], "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}")


def validate(state, pull):
    head, base = head_commit(state, pull["head"]["label"]), head_commit(state, pull["base"]["ref"])
    if not (head and base):
        refuse(422, "Validation Failed: head or base is invalid")
    if git(state["remotes"]["o"], "merge-base", head, base) == head:
        refuse(422, "Validation Failed: No commits between base and head")
    if not 0 < len(pull["title"]) <= 256 or len(pull["body"]) > 65_536:
        refuse(422, "Validation Failed: title or body is too long")
    pull["head"]["sha"] = head
    return pull


def api(state, method, route, query, body):
    pulls = state["pulls"]
    match method, route:
        case "GET", ["issues"]:
            labels, wanted = set(query["labels"].split(",")), query.get("state", "open")
            found = [
                each for each in state["issues"] if labels <= set(each["labels"]) and each["state"] == wanted
            ]
            return page(found if query.get("direction") == "asc" else found[::-1], query)
        case "GET", ["issues", number, "comments"]:
            return page(state["comments"][number], query)
        case "GET", ["collaborators", login, "permission"]:
            if login not in state["permissions"]:
                refuse(404, f"{login} is not a user")
            return {"permission": state["permissions"][login]}
        case "GET", ["pulls"]:
            # GitHub ignores a head that does not name its owner.
            found = [
                each for each in pulls if ":" not in query["head"] or each["head"]["label"] == query["head"]
            ]
            return page(
                [each for each in found if query.get("state", "open") in ("all", each["state"])], query
            )
        case "POST", ["pulls"]:
            if any(each["head"]["label"] == body["head"] and each["state"] == "open" for each in pulls):
                refuse(422, "Validation Failed: A pull request already exists")
            number = len(pulls) + 1
            refs = {"head": {"label": body["head"]}, "base": {"ref": body["base"]}}
            url = f"{REPOSITORY['url']}/pull/{number}"
            pulls.append(
                validate(state, {**body, **refs, "number": number, "state": "open", "html_url": url})
            )
            return pulls[-1]
        case "PATCH", ["pulls", number]:
            pull = pulls[int(number) - 1]
            pull.update(body, base={"ref": body.get("base", pull["base"]["ref"])})
            return validate(state, pull)
    return refuse(404, "Not Found")


def main():
    parser = argparse.ArgumentParser("gh", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    view = commands.add_parser("repo").add_subparsers(required=True).add_parser("view", allow_abbrev=False)
    view.add_argument("--json", required=True)
    call = commands.add_parser("api", allow_abbrev=False)
    call.add_argument("endpoint")
    call.add_argument("--hostname", default="github.com")
    call.add_argument("--method", default="GET")
    call.add_argument("--header")
    call.add_argument("--input", choices=["-"])
    given, file = parser.parse_args(), Path(os.environ["GH_STAND_IN"])
    state = json.loads(file.read_text())
    if not state["logged_in"]:
        print("To get started with GitHub CLI, please run:  gh auth login", file=sys.stderr)
        sys.exit(4)
    if given.command == "repo":
        answer = {name: REPOSITORY[name] for name in given.json.split(",")}
    else:
        url = urlsplit(given.endpoint)
        if given.hostname != "github.invalid" or not url.path.startswith("repos/o/r/"):
            refuse(404, "Not Found")
        route = [unquote(part) for part in url.path.split("/")[3:]]
        body = json.load(sys.stdin) if given.input else None
        answer = api(state, given.method, route, dict(parse_qsl(url.query)), body)
        file.write_text(json.dumps(state))
    print(json.dumps(answer))


if __name__ == "__main__":
    main()

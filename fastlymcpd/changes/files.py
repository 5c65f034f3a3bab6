"""A change's input files: whether they are still as its plan saw them, and hiding what was sent from them."""

import base64
import json
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote

from pydantic import JsonValue

from fastlymcpd.broker.errors import shown
from fastlymcpd.broker.files.directory import InputDirectory
from fastlymcpd.broker.files.echoes import Echoes, map_strings, placeholder, sent_values
from fastlymcpd.broker.files.values import strings_in
from fastlymcpd.broker.request.call import FilePin, FileValue, Request, StoredCall
from fastlymcpd.broker.request.encoding import FORM, JSON, json_or_text, urlencoded
from fastlymcpd.catalog.model import Origin
from fastlymcpd.changes.model import Change, Edit, Step, StepState, Values

# The size and digest of a smaller file, such as a password, would help to guess it.
MIN_DESCRIBED_BYTES = 1024


def pins_to_check(change: Change) -> list[FilePin]:
    """Once an apply has begun, only the files that it has yet to upload. The rest are in its stored requests."""
    unsent = [step for step in change.steps if step.state is StepState.PENDING]
    if len(unsent) == len(change.steps):
        return change.files
    return [upload["file"] for step in unsent if (upload := step.request.get("upload"))]


def changed_files(change: Change, directory: InputDirectory | None) -> list[str]:
    """A sentence for each. It blocks."""
    return [
        f"The input file {shown(pin['name'])} has changed or gone since the plan was made."
        for pin in pins_to_check(change)
        if directory is None or not directory.is_unchanged(pin)
    ]


def describe_pin(pin: FilePin) -> dict[str, object]:
    return dict(pin) if pin["size"] >= MIN_DESCRIBED_BYTES else {"name": pin["name"]}


def inherit_files(undo: Change, original: Change) -> None:
    """What an undo replaces is what the original sent, so it must hide the same values."""
    for step in undo.steps:
        reversed_steps = [original.steps[index] for index in step.undoes]
        step.replaces_files = [file for each in reversed_steps for file in each.request.get("files", ())]
        if restored := [file for each in reversed_steps for file in each.replaces_files]:
            step.request["files"] = restored
    echoes = Echoes([file for step in original.steps for file in _values_of(step)])
    for each in undo.not_reversed:
        each.what, each.reason = echoes.in_data(each.what), echoes.in_data(each.reason)


def without_file_values(change: Change) -> Change:
    """A copy to show, with a placeholder for each value that came from a file. It must never be stored or sent."""
    by_step = [list(_values_of(step)) for step in change.steps]
    every = [file for files in by_step for file in files]
    if not every and not any("upload" in step.request for step in change.steps):
        return change
    elsewhere = Echoes((), every)
    steps = [
        _hidden_step(step, Echoes(files, every) if files else elsewhere)
        for step, files in zip(change.steps, by_step, strict=True)
    ]
    problems = list(map(elsewhere.in_messages(change.problems), change.problems))
    return change.model_copy(update={"steps": steps, "problems": problems})


def _values_of(step: Step) -> Iterator[FileValue]:
    """What a whole body gave is taken from the edits, where an append has joined it to the earlier value."""
    sides = (
        (step.request.get("files", ()), [edit.after for edit in step.edits]),
        (step.replaces_files, [edit.before for edit in step.edits]),
    )
    for files, records in sides:
        for file in files:
            whole = records if file["is_body"] else ()
            given = [value for record in whole for name, value in (record or {}).items() if name != "metadata"]
            texts = [*strings_in(given), *file["texts"]]
            yield FileValue(name=file["name"], texts=texts, is_body=file["is_body"])


def _hidden_step(step: Step, echoes: Echoes) -> Step:
    body, error = base64.b64decode(step.request["body"] or ""), step.error
    if error:
        sent = Request("", Origin.API, "", step.request["headers"], body, tuple(step.request.get("files", ())))
        error = Echoes(sent_values(sent)).in_message(echoes.in_message(error))
    hidden = {
        "request": _hidden_request(step.request, body, echoes),
        "edits": [_hidden_edit(edit, echoes) for edit in step.edits],
        "reply": map_strings(step.reply, echoes.in_data),
        "error": error,
    }
    return step.model_copy(update=hidden)


def _hidden_request(request: StoredCall, body: bytes, echoes: Echoes) -> StoredCall:
    hidden = request.copy()
    path, mark, query = request["target"].partition("?")
    if last := path.rpartition("/")[2]:  # an undo names an item by a key that was in the original's body
        name = echoes.in_data(unquote(last)) if not last.isdecimal() else last
        hidden["target"] = request["target"] if name == unquote(last) else path.removesuffix(last) + name + mark + query
    document: JsonValue
    if upload := request.get("upload"):
        document = {upload["field"]: placeholder(upload["file"]["name"])}
    elif not (files := request.get("files")):
        return hidden
    elif any(file["is_body"] for file in files):
        document = placeholder(files[0]["name"])
    elif request["headers"].get("Content-Type") == FORM:
        pairs = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        form = urlencoded([(name, echoes.in_data(value)) for name, value in pairs])
        return {**hidden, "body": base64.b64encode(form.encode()).decode()}
    else:
        sent = json_or_text(body.decode(errors="replace"))
        document = map_strings(sent, echoes.in_data) if isinstance(sent, dict | list) else placeholder(files[0]["name"])
    hidden["headers"] = request["headers"] | {"Content-Type": JSON}
    hidden["body"] = base64.b64encode(json.dumps(document).encode()).decode()
    return hidden


def _hidden_edit(edit: Edit, echoes: Echoes) -> Edit:
    def hide(values: Values | None) -> Values | None:
        return values and {name: _hidden_value(value, echoes) for name, value in values.items()}

    sides = {side: hide(getattr(edit, side)) for side in ("before", "after", "also_before", "also_after")}
    return edit.model_copy(update=sides | {"name": echoes.in_data(edit.name)})


def _hidden_value(value: JsonValue, echoes: Echoes) -> JsonValue:
    """A form's digits become a number in an edit."""
    if type(value) is int and (hidden := echoes.in_data(str(value))) != str(value):
        return hidden
    return map_strings(value, echoes.in_data)

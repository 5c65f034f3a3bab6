"""What the callers send.

Each request has a tag. Each write has a mark, the tag and a letter, as an id in its path, which both Fastly and the
audit trail see. No snippet uses a method twice, so the mark also names one entry of `writes`.

A plan makes real dictionary items, whose keys are the tag and a number.
"""

import re

TAG = re.compile(r"req-\d{6}")
MARK = re.compile(rf"(?P<tag>{TAG.pattern})-(?P<letter>[a-z])")
PLANNED_KEY = re.compile(rf"(?P<tag>{TAG.pattern})_\d")

# By letter: PUT, DELETE, POST, and a purge, which does not wait its turn.
WRITES = {
    "u": ("BackendApi.updateBackend", "service_id, version_id: 1, backend_name: mark, port: 443"),
    "d": ("BackendApi.deleteBackend", "service_id, version_id: 1, backend_name: mark"),
    "c": ("DictionaryItemApi.createDictionaryItem", "service_id, dictionary_id: mark, item_key: 'k', item_value: 'v'"),
    "p": ("PurgeApi.purgeAll", "service_id: mark"),
}

_READ = "await serviceApi.getService({service_id})"
_PAUSE = "await new Promise(done => setTimeout(done, {}))".format
_ALL = "Promise.allSettled(writes.map(write => write()))"
_FIRST = "await writes[0]().catch(() => {})"

# By kind: its share of the mix, and its code. `writes` is a list of functions.
KINDS = {
    "read": (10, f"return [tag, earlier, {_READ}]"),
    "writes in turn": (6, "const got = [tag]; for (const write of writes) got.push(await write()); return got"),
    "writes at once": (6, f"return [tag, await {_ALL}, {_READ}]"),
    "writes not awaited": (3, f"{_ALL}; return tag"),
    "writes, then a throw": (2, f"{_ALL}; {_PAUSE(5)}; throw new Error(tag)"),
    "slow": (3, f"{_FIRST}; {_PAUSE(1000)}; return [tag, earlier]"),
    "hang-up": (4, f"await {_ALL}; {_PAUSE(1000)}; return tag"),
    "heap bomb": (1, f"{_ALL}; {_PAUSE(5)}; for (const kept = [];;) kept.push('x'.repeat(2 ** 26).toUpperCase())"),
    "buffer bomb": (1, f"{_FIRST}; for (const kept = [];;) kept.push(new Uint8Array(2 ** 26))"),
    "CPU bomb": (1, f"{_ALL}; {_PAUSE(5)}; for (;;);"),
    "console bomb": (1, f"{_FIRST}; for (;;) console.log(tag, ' x'.repeat(2000))"),
    "result bomb": (1, f"{_FIRST}; return Array(100000).fill(tag)"),
}


def snippet(kind, tag, service_id, letters):
    writes = ", ".join(_write(letter) for letter in letters)
    # A child that was used twice would hand one request's tag to the next.
    return (
        f"const tag = '{tag}', service_id = '{service_id}', earlier = globalThis.left; globalThis.left = tag;\n"
        f"const writes = [{writes}];\n{KINDS[kind][1]}"
    )


def planned_snippet(tag, service_id, dictionary_id):
    """One item, and then two at once."""
    options = f"service_id: '{service_id}', dictionary_id: '{dictionary_id}', dictionary_item_key: '{tag}_' + number"
    return (
        f"const set = number => dictionaryItemApi.upsertDictionaryItem({{{options}, item_value: 'v'}});\n"
        "await set(1); await Promise.all([set(2), set(3)])"
    )


def _write(letter):
    name, options = WRITES[letter]
    return f"(mark = tag + '-{letter}') => {name[0].lower()}{name[1:]}({{{options}}})"

"""`python watch_root.py LOG SCRIPT ARGS...` runs a Python script, and logs what it loads and starts, and as whom.

Each line of LOG is JSON: [effective uid, kind, detail]. It is written through a descriptor that root opened, so it
goes on after the drop, and in forked processes.
"""

import os
import sys


def main():
    _, log_path, *sys.argv = sys.argv
    del sys.path[0]
    log = os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    at_startup = set(sys.modules)  # The interpreter's own, and what .pth files load.
    import json

    def note(kind, detail):
        os.write(log, json.dumps([os.geteuid(), kind, detail]).encode() + b"\n")

    def note_modules():
        note("modules", sorted(set(sys.modules) - at_startup))

    class ImportWatcher:
        @staticmethod
        def find_spec(name, path, target=None):
            note("import", name)

    def on_audit_event(event, arguments):
        if event == "subprocess.Popen":
            note("start", list(arguments[1]))

    def setresuid(*ids, real=os.setresuid):
        note_modules()
        with open("/proc/self/status") as status:  # noqa: PTH123 - pathlib would count as the script's import
            note("status", dict(line.rstrip("\n").split(":\t", 1) for line in status if line.startswith("Cap")))
        real(*ids)

    os.setresuid = setresuid
    sys.meta_path.insert(0, ImportWatcher)
    sys.addaudithook(on_audit_event)
    with open(sys.argv[0]) as script:  # noqa: PTH123
        code = compile(script.read(), sys.argv[0], "exec")
    try:
        exec(code, {"__name__": "__main__"})  # noqa: S102
    finally:
        note_modules()


if __name__ == "__main__":
    main()

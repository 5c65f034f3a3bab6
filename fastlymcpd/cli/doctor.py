"""`fastlymcpd doctor`: which protections this host gives. Exits 1 when a required one is off, or sign-in is broken."""

import json
import os
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from fastlymcpd.app.trial import run_trial
from fastlymcpd.cli.flags import overrides
from fastlymcpd.cli.inline_credentials import take_inline_credentials
from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.supervisor.root.doctor import diagnose
from fastlymcpd.supervisor.root.source import ConfigSource


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: Namespace) -> int:
    take_inline_credentials(args)  # It needs none, so it works for a user who may not read them.
    # The config names a program to run, so root checks who can write it.
    found = diagnose(ConfigSource.for_inspection(args.config, os.environ, overrides(args)), run_trial)
    protections, missing, pid = found.protections, found.missing, found.service_pid
    ok = not missing and all(each.ok for each in found.findings)
    if args.json:
        rows = [asdict(each) | {"required": each.layer in found.required} for each in protections]
        sign_in = {"signIn": [asdict(each) for each in found.findings]} if found.findings else {}
        print(
            json.dumps(
                {"ok": ok, "servicePid": pid, "protections": rows, "warnings": found.warnings} | sign_in, indent=2
            )
        )
    else:
        print(f"The service is running (pid {pid})." if pid else "The service is not running.")
        print(*(_describe(each) for each in protections), sep="\n")
        for finding in found.findings:
            print(f"{'ok ' if finding.ok else 'BAD'}  {finding}")
        for warning in found.warnings:
            print(f"Warning: {warning}")
        if missing:
            print(f"Required by hardening.require, but off: {', '.join(missing)}")
    return 0 if ok else 1


def _describe(protection: Protection) -> str:
    heading = f"{'on ' if protection.on else 'OFF'}  {protection.layer:{max(map(len, Layer))}}  "
    return heading + protection.reason + ("" if protection.on else f"\n{'':{len(heading)}}Fix: {protection.fix}")

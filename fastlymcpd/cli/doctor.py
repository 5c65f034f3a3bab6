"""`fastlymcpd doctor`: which protections this host gives. Exits 1 when a required one is off."""

import asyncio
import json
import os
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from fastlymcpd.app.wiring import probe
from fastlymcpd.cli.flags import overrides
from fastlymcpd.cli.inline_credentials import take_inline_credentials
from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.supervisor import runtime
from fastlymcpd.supervisor.diagnosis import diagnose
from fastlymcpd.supervisor.source import ConfigSource


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: Namespace) -> int:
    take_inline_credentials(args)  # It needs none, so it works for a user who may not read them.
    # The config names a program to run, so root checks who can write it.
    settings = ConfigSource.for_inspection(args.config, os.environ, overrides(args)).settings()
    trial = asyncio.run(probe(settings))
    service = runtime.running_service(runtime.directory(os.environ))
    protections, required = diagnose(trial, service), settings.hardening.require
    missing = [each.layer for each in protections if each.layer in required and not each.on]
    if args.json:
        rows = [asdict(each) | {"required": each.layer in required} for each in protections]
        print(json.dumps({"ok": not missing, "servicePid": service and service.pid, "protections": rows}, indent=2))
    else:
        print(f"The service is running (pid {service.pid})." if service else "The service is not running.")
        print(*(_describe(each) for each in protections), sep="\n")
        if missing:
            print(f"Required by hardening.require, but off: {', '.join(missing)}")
    return 1 if missing else 0


def _describe(protection: Protection) -> str:
    heading = f"{'on ' if protection.on else 'OFF'}  {protection.layer:{max(map(len, Layer))}}  "
    return heading + protection.reason + ("" if protection.on else f"\n{'':{len(heading)}}Fix: {protection.fix}")

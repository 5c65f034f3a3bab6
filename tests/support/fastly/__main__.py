"""Runs the stand-in until SIGINT or SIGTERM. Once it serves, it prints one line of JSON:

{"url": ..., "customers": [{"id": ..., "token": ..., "read_only_token": ..., "services": [id, ...]}, ...]}
"""

import argparse
import json
import pickle
import signal
from pathlib import Path

from . import ALWAYS, Reply, StandIn

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.support.fastly", description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--customers", type=int, default=1)
    parser.add_argument("--services", type=int, default=3, help="for each customer")
    parser.add_argument("--versions", type=int, default=1, help="for each service")
    parser.add_argument("--latency", type=float, default=0, help="seconds before each answer")
    parser.add_argument(
        "--answer",
        nargs=2,
        action="append",
        default=[],
        metavar=("PATH", "FILE"),
        help="answer GET PATH with this JSON",
    )
    parser.add_argument("--state", type=Path, metavar="FILE", help="keep the accounts here from a stop to a start")
    return parser.parse_args()


def seed_customer(fastly, arguments):
    customer = fastly.add_customer()
    services = [fastly.add_service(None, customer, versions=arguments.versions) for _ in range(arguments.services)]
    return {
        "id": customer.id,
        "token": fastly.add_token(customer).secret,
        "read_only_token": fastly.add_token(customer, scope="global:read").secret,
        "services": [service.id for service in services],
    }


def main():
    arguments = parse_arguments()
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # before the server's thread starts, which inherits the mask
    with StandIn(arguments.port, record=False) as fastly:
        fastly.latency = arguments.latency
        for path, file in arguments.answer:
            reply = Reply(200, Path(file).read_bytes(), {"Content-Type": "application/json"})
            fastly.script(reply, "GET", path, times=ALWAYS)
        if arguments.state and arguments.state.exists():
            customers, tokens = pickle.loads(arguments.state.read_bytes())
            fastly.tokens.update(tokens)
        else:
            customers = [seed_customer(fastly, arguments) for _ in range(arguments.customers)]
        print(json.dumps({"url": fastly.url, "customers": customers}), flush=True)
        signal.sigwait(STOP_SIGNALS)
    if arguments.state:
        arguments.state.write_bytes(pickle.dumps((customers, fastly.tokens)))


if __name__ == "__main__":
    main()

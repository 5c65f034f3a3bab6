"""Which calls a caller may make, and which need approval. A rule only takes away: a call must pass all that apply."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.errors import OPERATOR_HINT, Refused
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import all_fields, has_unreadable_json
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import GOES_LIVE, Effect, Location, Operation
from fastlymcpd.catalog.suggest import nearest
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.identity import IdentitySettings
from fastlymcpd.config.policy import PolicySettings, Restrictions, RuleSettings

CALLER_HINT = "To write, use the execute tool rather than execute_read_only, and no Fastly-MCP-Read-Only header."

# service_id, services, service_ids[], filter[service_id], filter[service.id], ...
_SERVICE_FIELD = re.compile(r"(?:^|\[)\s*services?(?:[._]?ids?)?(?:$|[\[\]])", re.IGNORECASE)
_SERVICE_IN_PATH = re.compile(r"/services?/\{(\w+)\}")
_UNMATCHED = "it matches no known method, so the rule can't judge it"
# With these, a caller could turn a held token into access that is their own, or lock their colleagues out.
_ACCESS_CLASSES = re.compile(
    r"(Tokens|AutomationTokens|User|Sudo|Invitations|Iam\w+|ServiceAuthorizations|Customer)Api\."
)
_ACCESS_HINT = "The server holds this Fastly token for you. Tell the user; only the operator can set manage_access."


@dataclass(frozen=True, slots=True)
class Verdict:
    refusal: Refused | None = None  # what the snippet is told, if the call is not allowed


@dataclass(frozen=True, slots=True)
class _Approve:
    """One entry of an `approve` list, with the writes that it covers."""

    entry: str
    effects: tuple[Effect, ...] = ()
    names: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class _Rule:
    name: str
    read_only: bool = False
    allowed: frozenset[str] | None = None
    denied: tuple[tuple[str, frozenset[str]], ...] = ()  # each pattern, with the operations that it matches
    services: frozenset[str] | None = None
    approve: tuple[_Approve, ...] = ()
    approve_above_services: int | None = None
    hint: str = OPERATOR_HINT

    def refuse_operation(self, operation: Operation) -> Refused | None:
        if self.read_only and operation.writes:
            return self._refuse(operation.name, "read_only", "it writes")
        for pattern, names in self.denied:
            if operation.name in names:
                return self._refuse(operation.name, "deny", f'it matches "{pattern}"')
        if self.allowed is not None and operation.name not in self.allowed:
            return self._refuse(operation.name, "allow", "it matches none of the allowed patterns")
        # A service id in a write's body does not say whose resource is changed, so only one in the path counts.
        if self.services is not None and operation.writes and not _has_service_in_path(operation):
            return self._refuse(operation.name, "services", "it is a write that is not confined to one service")
        return None

    def refuse_call(self, call: Call) -> Refused | None:
        refusal = self.refuse_operation(call.operation) if call.operation else self._refuse_unmatched(call)
        if refusal or self.services is None:
            return refusal
        if has_unreadable_json(call.request):
            return self._refuse(call.name, "services", "its body is not valid JSON, so the rule can't judge it")
        if not named_services(call) <= self.services:
            return self._refuse(call.name, "services", "it names a service that is not on the list")
        return None

    def approval_needed(self, writes: Sequence[tuple[Call, Effect]]) -> str:
        limit = self.approve_above_services
        if not self.approve and limit is None:
            return ""
        for call, effect in writes:
            if call.operation is None:
                setting = "approve" if self.approve else "approve_above_services"
                return f"{self.name}.{setting} covers a raw write that matches no known method"
            for approve in self.approve:
                if effect in approve.effects or call.name in approve.names:
                    return f'{self.name}.approve lists "{approve.entry}", which covers {call.name}'
        if limit is not None and (count := len(_live_services(writes))) > limit:
            services = "1 service" if count == 1 else f"{count} services"
            return f"{self.name}.approve_above_services is {limit}, and the change goes live on {services}"
        return ""

    def _refuse_unmatched(self, call: Call) -> Refused | None:
        if self.read_only and call.writes:
            return self._refuse(call.name, "read_only", "it writes")
        for setting, value in (("deny", self.denied), ("allow", self.allowed), ("services", self.services)):
            if value:
                return self._refuse(call.name, setting, _UNMATCHED)
        return None

    def _refuse(self, name: str, setting: str, why: str) -> Refused:
        return Refused(name, f"{self.name}.{setting}", why, self.hint)


_CALLER_READ_ONLY = _Rule("caller", read_only=True, hint=CALLER_HINT)


class Policy:
    def __init__(self, settings: PolicySettings, catalog: Catalog, identity: IdentitySettings | None = None) -> None:
        """A reload's policy has its `identity`, since it judges callers who were let in earlier. Raises ConfigError."""
        self._identity = identity
        self._for_everyone = _compile("policy", settings, catalog)
        self._for_some = [
            (rule, _compile(f"policy.rules[{index}]", rule, catalog)) for index, rule in enumerate(settings.rules)
        ]
        self.needs_identity = bool(settings.rules)
        self.successor: Policy | None = None  # a reload's, which binds a draining listener as well as its own

    def refusal(self, operation: Operation, caller: Caller) -> str | None:
        """Why this caller can never use the operation, whatever its options."""
        refusal = self.judge_operation(operation, caller).refusal
        return str(refusal) if refusal else None

    def judge_operation(self, operation: Operation, caller: Caller) -> Verdict:
        refusal = self._refuse_access(operation.name, operation, caller) if operation.writes else None
        refusals = (rule.refuse_operation(operation) for rule in self._rules(caller))
        return Verdict(refusal or next(filter(None, refusals), None))

    def judge(self, call: Call, caller: Caller) -> Verdict:
        if why := self.revocation(caller):
            return Verdict(Refused(call.name, "identity", why))
        refusal = self._refuse_access(call.name, call.operation, caller) if call.writes else None
        return Verdict(refusal or next(filter(None, (rule.refuse_call(call) for rule in self._rules(caller))), None))

    def revocation(self, caller: Caller) -> str:
        """Why a reload's settings would no longer let this caller act with a held token, or "" if they would."""
        identity, principal = self._identity, caller.principal
        if identity is None or not principal.signed_in:
            return ""
        if principal.key and principal.key_hash not in identity.keys.get(principal.key, ()):
            return "your key has been revoked"
        return "" if identity.grant_for(principal.names) else "no grant names you any more"

    def approval_needed(self, caller: Caller, writes: Iterable[tuple[Call, Effect]]) -> str:
        """Why a change that makes these writes needs approval, or "" if it needs none."""
        listed = list(writes)
        return next(filter(None, (rule.approval_needed(listed) for rule in self._rules(caller))), "")

    def has_approval_rules(self, caller: Caller) -> bool:
        return any(rule.approve or rule.approve_above_services is not None for rule in self._rules(caller))

    def is_read_only(self, caller: Caller) -> bool:
        return any(rule.read_only for rule in self._rules(caller))

    def _rules(self, caller: Caller) -> Iterator[_Rule]:
        yield self._for_everyone
        yield from (rule for settings, rule in self._for_some if _may_name(settings, caller))
        if self.successor:
            yield from self.successor._rules(caller)
        elif caller.read_only:
            yield _CALLER_READ_ONLY

    def _refuse_access(self, name: str, write: Operation | None, caller: Caller) -> Refused | None:
        may = caller.credential is None or caller.credential.manages_access
        if may and self._identity and (grant := self._identity.grant_for(caller.principal.names)):
            may = grant.manage_access
        if may or (write and not _ACCESS_CLASSES.match(name)):
            return None
        why = "it changes" if write else "it matches no known method, so it could change"
        return Refused(name, "identity.grants.manage_access", f"{why} tokens, users or their access", _ACCESS_HINT)


def _may_name(rule: RuleSettings, caller: Caller) -> bool:
    """An id that Fastly would not tell could be any, so its caller is held to every rule that goes by such ids."""
    principal = caller.principal
    ids = [(principal.customer_id, rule.customers), (principal.token_id, rule.tokens)]
    # An automation token is known to have no user, and a caller who signed in is not the held token's user.
    if principal.user_id or not (principal.token_id or principal.signed_in):
        ids.append((principal.user_id, rule.users))
    by_id = any(listed and (known is None or known in listed) for known, listed in ids)
    return by_id or (principal.signed_in and not rule.names.isdisjoint(principal.names))


def _has_service_in_path(operation: Operation) -> bool:
    return any(param.name == "service_id" and param.location is Location.PATH for param in operation.params)


def _compile(name: str, settings: Restrictions, catalog: Catalog) -> _Rule:
    names = [operation.name for operation in catalog.operations]
    writes = [operation.name for operation in catalog.operations if operation.writes]
    allowed = [_expand(f"{name}.allow", pattern, names) for pattern in settings.allow or ()]
    return _Rule(
        name,
        read_only=settings.read_only,
        allowed=frozenset().union(*allowed) if allowed else None,
        denied=tuple((pattern, _expand(f"{name}.deny", pattern, names)) for pattern in settings.deny),
        services=frozenset(settings.services) if settings.services else None,
        approve=tuple(_compile_approve(f"{name}.approve", entry, writes) for entry in settings.approve),
        approve_above_services=settings.approve_above_services,
    )


def _compile_approve(setting: str, entry: str, writes: Sequence[str]) -> _Approve:
    match entry:
        case Effect.LIVE:
            return _Approve(entry, GOES_LIVE)
        case Effect.PURGE:  # a purge of everything is irreversible, and would otherwise be the way round this entry
            return _Approve(entry, (Effect.PURGE,), _expand(setting, "PurgeApi.*", writes))
        case Effect.DRAFT | Effect.IRREVERSIBLE:
            return _Approve(entry, (Effect(entry),))
    if names := frozenset(name for name in writes if fnmatchcase(name, entry)):
        return _Approve(entry, names=names)
    meant = nearest(entry, [*Effect, *writes])
    raise ConfigError(
        f'{setting}: "{entry}" is not an effect ({", ".join(Effect)}) and matches no method that writes.'
        + (f' Did you mean "{meant}"?' if meant else "")
    )


def _expand(setting: str, pattern: str, names: Sequence[str]) -> frozenset[str]:
    if matched := frozenset(name for name in names if fnmatchcase(name, pattern)):
        return matched
    whole_classes = {re.sub(r"\..*", ".*", name) for name in names}
    meant = nearest(pattern, [*sorted(whole_classes), *names])
    raise ConfigError(
        f'{setting}: "{pattern}" matches no method. Patterns are globs on Class.method, such as "PurgeApi.*" or '
        f'"*.delete*".' + (f' Did you mean "{meant}"?' if meant else "")
    )


def _live_services(writes: Sequence[tuple[Call, Effect]]) -> set[str]:
    services: set[str] = set()
    for call, effect in writes:
        if effect in GOES_LIVE:
            services |= {call.service_id} if call.service_id else named_services(call)
    return services


def named_services(call: Call) -> set[str]:
    """The services that a call names, wherever in the request it does so."""
    in_path = ["service_id", *_SERVICE_IN_PATH.findall(call.operation.path if call.operation else "")]
    named = {value for name, value in call.path_values.items() if name in in_path}
    for name, value in all_fields(call.request):
        if _SERVICE_FIELD.search(name):
            named.update(_ids(value))
    return named


def _ids(value: object) -> Iterator[str]:
    """Takes a list with commas, an array, or a JSON:API relationship."""
    pending = [value]
    while pending:
        match item := pending.pop():
            case None:
                pass
            case list():
                pending += item
            case dict():
                pending += [inner for name, inner in item.items() if name != "type"]
            case _:
                yield from filter(None, (part.strip() for part in str(item).split(",")))

fastlymcpd-audit(7)

# NAME

fastlymcpd-audit - the audit trail of fastlymcpd

# DESCRIPTION

*fastlymcpd*(8) records each execution, each Fastly call and each change, allowed
or refused, and over HTTP each request. It never records a token, code, a result, an error's text,
or an option's value other than the ids and names in a call's path.

The service writes to the journal, to a file of JSON lines, or to both; see [audit] in
*fastlymcpd.toml*(5). A sink that can't be opened stops the start. One that fails
later is tried again each second; meanwhile 10,000 records are held, and newer
ones are dropped and counted. The other sink goes on. A stop waits 3 s for each sink. A write waits half a
second for its first record, or with audit.required 3 s, and is then refused.

Every record has *event* and *time* (ISO 8601, UTC). A field with no value is
left out. Strings are cut to 128 characters, and control characters become "?".
A word that could be a token is dropped whole rather than cut. Objects keep 32
keys and 3 levels.

These fields mean the same wherever they appear:

*host*, *instance*, *seq*
	On every record: the host's name, a random name for the process that wrote it,
	and its number in that process. See *GAPS*.

*requestId*
	Joins the records of one request. The response has it in _X-Request-Id_.

*sourceIp*
	The client's address, from _X-Forwarded-For_ if the peer is a trusted proxy.

*tokenId*, *userId*, *customerId*
	Fastly's ids for the caller.

*subject*, *login*, *key*
	The person who signed in, or the name of the key that was sent.

*clientName*, *clientVersion*
	The MCP client's _clientInfo_. A 2025 client gives it once, and over HTTP its
	_Mcp-Session-Id_ carries it from then on.

*clientRequestId*, *traceId*
	The request's own _X-Request-Id_; and the trace id of a valid W3C _traceparent_,
	from _params.\_meta_ or else the header.

*codeSha256*
	The snippet's digest.

The person's and the client's fields are on mcp_request, execution,
sandbox_violation, api_call, change and caller_blocked, and on request_rejected and probe as far
as they were known. The client's are its own words, and prove nothing. One that looks like a secret
is "[withheld]".

# GAPS

Each listener and each command numbers its records from 1, under its own
instance. So a reload, a restart, and processes that share a sink leave no gap.
A record has the same number in the journal and the file. *fastlymcpd audit*
reports each hole between two records of one instance. It can't see the loss of
an instance's first or last records. Records of release 0.1.0 have no numbers.

The numbers show accidents, such as a full disk or a deleted file. Whoever can
write the trail can also renumber it. For tamper evidence, see *Seal=* in
*journald.conf*(5) and *systemd-journal-upload*(8).

# THE JOURNAL

An entry has each field under a name such as FASTLYMCPD_REQUEST_ID, the event in
FASTLYMCPD_EVENT, and the whole record in FASTLYMCPD_JSON. Each event has a
MESSAGE_ID that never changes, and *journalctl -x* explains it. Any process can
send these fields, so select by unit too. *fastlymcpd audit* trusts only entries
that journald marks as the unit's and as sent natively.

# THE FILE

Records are appended without *fsync*(2). The mode is forced to audit.file_mode, and a
symbolic link is refused. If a full disk tears a line, the next record starts a
new one. The server notices a rotation by itself, so *logrotate*(8) needs no
signal and no copytruncate.

# EVENTS

## startup

A listener is ready, after a start or a reload. MESSAGE_ID=de1c1e1dd6255ee5aeed744372813ff9, info.

*version*, *serverRuntime*, *serverRuntimeVersion*, *executionRuntime*, *executionRuntimeVersion*
	The daemon's version, and the names and versions of Python and Node.

*limits*
	memoryMb, heapMb, cpuSeconds and maxRunning.

*layers*
	Whether each protection is on, as read back from a trial execution.

*hardening*
	fastly-mcp's summary of the same.

*trustedProxies*, *deploymentToken*
	How many proxies are trusted, and whether callers must send a bearer token.

*policySha256*
	A digest of the settings in [policy], [approval] and [identity] that differ from
	their defaults. Comments and the order of keys don't change it.

## request_rejected

A request was refused before it reached a tool.
MESSAGE_ID=ae083dc19ef75909a941d90568c49025, info.

*requestId*, *sourceIp*, *status*, *category*
	The request, its HTTP status, and the check that failed; see *REFUSED REQUESTS*.

*count*
	Under a flood, how many like requests the record stands for. Past 100 from one
	address (then 2 a second), or 1000 in all (then 50 a second), one record a
	second stands for the rest.

## probe

A request looked like an attack on FastlyMCP (CVE-2026-7220), and was refused.
MESSAGE_ID=2482df0435385020aeca54498060488f, warning.

*requestId*, *sourceIp*, *tokenId*, *count*
	As above.

*indicator*
	path, for _fastly-mcp.mjs_ in the path; command_parameter, for a _command_ in
	the query; or fastly_cli_tool, for a call of that tool. The payload is not
	recorded.

## mcp_request

An identified caller's request ended.
MESSAGE_ID=c328f01bb1c95c6aa8dc19657f9154f8, info.

*requestId*, *sourceIp*, *tokenId*, *userId*, *customerId*
	The request and its caller.

*era*, *method*, *tool*
	The protocol's generation, legacy or modern, and what was called. A name that
	the server does not know is "other". The routes under /changes/ have the methods
	changes/show, changes/approve and changes/reject.

*deploymentTokenName*
	The name of the deployment token that was sent, if it has one.

*validationCache*
	How the token was checked: hit, miss or coalesced.

*status*, *outcome*, *durationMs*
	The HTTP status, completed or disconnected, and the time taken. The status is
	499 if the client hung up.

## execution

A snippet ended, or was not admitted.
MESSAGE_ID=eebf6eb57f2f52f88dbc38245811b592, info.

*requestId*, *tokenId*, *userId*, *customerId*, *codeSha256*, *executionRuntime*, *executionRuntimeVersion*
	Whose snippet it was, and the Node that ran it.

*decision*
	admitted or refused.

*outcome*
	How it ended; see *OUTCOMES*.

*queueMs*, *executionMs*, *cpuMs*, *peakMemoryBytes*
	The time spent waiting and running, and what the process used.

## sandbox_violation

seccomp killed a snippet's process for a system call that Node never makes.
JavaScript alone can't cause this: revoke the token, and investigate.
MESSAGE_ID=28f90d9a238256d383f1cdcbbd724095, err.

*requestId*, *tokenId*, *userId*, *customerId*, *codeSha256*
	As in the execution record that comes with it.

## api_call

A snippet called Fastly, or tried to.
MESSAGE_ID=6208e4b4abc75473b75061f4237aad96, info, or notice for a write.

*requestId*, *callId*, *tokenId*, *userId*, *customerId*
	The request, the call's number within it, and the caller. The calls that the
	server makes itself, for a plan, an apply or the history, count from 1000001.

*phase*
	begin, before a write is sent; end, when any call ends. A write with no end
	may have been applied.

*operation*, *verb*, *write*
	_Class.method_, the HTTP verb, and whether it changes anything.

*serviceId*, *resources*
	The ids and names in the path, but no item key, surrogate key or purged URL.
	One that looks like a secret is "[withheld]". _input_files_ names the input
	files that the call sends, or that the operation fastly.file reads.

*decision*, *rule*
	allowed or refused, and what refused it: a setting, such as policy.deny,
	policy.rules[0].allow, api.max_calls or audit.required; caller.read_only;
	freeze, block or cancel; policy, for an apply that a reload made need approval;
	invalid_call, for an unknown name, bad options or a damaged wrapper;
	secret_guesses; or execution_ended, if that came before the call was judged.

*matched*
	The answer of fastly.secretEquals. Neither value is recorded.

*status*, *durationMs*
	The HTTP status, unknown if no answer came, not_sent, or held if it went into a
	plan; and the time taken.

*changeId*, *options*, *path*, *madeId*, *madeVersion*
	For a write: its change, the names of the fields that it sent, its path if it
	fits no method, and the id or version that it made. Values are not recorded;
	*fastlymcpd changes* _ID_ shows them.

## change

A change was planned, approved, rejected or applied, or an *execute* that wrote
has ended. MESSAGE_ID=e69c2e690c9850749e10ccb6f201ab96, notice.

*changeId*, *origin*, *undoes*, *reason*
	The change; execute, plan or undo; the change that it reverses; and the reason
	that its author gave.

*action*, *status*
	planned, approved, rejected, started, resumed or ended; and the change's status
	after that.

*requestId*, *actor*, *tokenId*, *userId*, *customerId*
	Who did it. An actor is subject:NAME, key:NAME, user:ID, token:ID, principal:ID
	or root.

*plannedBy*, *approvedBy*, *appliedBy*
	The actors so far.

*steps*, *effect*
	How many writes it has, and the worst effect among them.

## control

An operator set or lifted a freeze or a block. The command writes this record, so
the journal does not have it under the unit.
MESSAGE_ID=0789fe79176d5de686427076bbd06ac4, warning.

*action*, *controlId*, *target*
	freeze, unfreeze, block or unblock; an id that joins a lift to what it lifted;
	and the caller or the service, if there is one.

*operator*, *uid*, *reason*
	The login that ran the command, the user id that it ran as, and its *--reason*.

## cancel

An operator stopped a snippet or an apply. The command writes this record.
MESSAGE_ID=df14afe05d1e57ae9966d8f32beb6f8e, warning.

*changeId*, *requestId*, *kind*
	What was stopped. kind is execute, plan or apply.

*operator*, *uid*, *reason*
	As above.

## caller_blocked

A blocked caller's tool call was refused.
MESSAGE_ID=315c549235c156f7ac541e6820cbb648, info.

*requestId*, *tool*, *controlId*, *target*
	The request and its tool; the block, and the name that it was set with.

## internal_error

The server met a bug of its own.
MESSAGE_ID=b4c73c0431525205b80e0b58d6958e27, err.

*requestId*, *name*, *code*
	The request, the exception's class, and its code if it has one.

## audit_records_dropped

A sink has recovered after losing records. Only that sink gets this, so it has no seq.
MESSAGE_ID=8ddf8756c504557081deb0e7ab13a305, warning.

*count*
	The records lost since the last such report.

# OUTCOMES

*ok*
	The snippet returned, even if its result had to be cut.

*error*
	A syntax error, a throw, an unhandled rejection, or a promise that can never
	settle.

*timeout*, *cancelled*
	The deadline passed; the client hung up, or it or an operator cancelled the call.

*oom*
	The child passed its memory limit, crashed after using over half of it, or
	was sent SIGKILL from outside.

*cpu_limit*
	The child's threads together used 5 s more CPU than sandbox.timeout_seconds.

*output_too_large*
	Over 4 MiB of console output, or an error too large for a reply.

*withheld*
	The result held more secrets than one call may encrypt.

*crashed*, *sandbox_violation*
	The child died or broke the protocol; seccomp killed it.

*launch_failed*
	No child could be started. _/readyz_ fails until one can.

*queue_full*, *queue_timeout*
	It was not admitted; see [admission] in *fastlymcpd.toml*(5).

*identity_unavailable*
	Fastly would not name the token's customer.

# REFUSED REQUESTS

These are the categories of *request_rejected*, each with its HTTP status, in the
order of the checks. The first to refuse answers, with a JSON-RPC error that says
what to fix. The settings are in [http] and [identity].

*tls_handshake_failed* (400), *client_certificate_rejected* (403)
	With TLS on: the client sent plain HTTP or shares no protocol with the server;
	its certificate is missing, expired or not from tls_client_ca_file. The
	connection is closed with no answer.

*http_malformed*, *request_target_malformed* (400)
	The request is not valid HTTP/1.x.

*headers_too_large* (431), *headers_timeout* (408)
	Over 128 headers, 8190 bytes in one or 64 KiB in all; header_seconds.

*origin_rejected* (403), *host_rejected* (421)
	allow_origins; allow_hosts. The health checks are answered between the two.

*server_busy* (503)
	max_in_flight.

*forwarded_chain_malformed* (400)
	A trusted proxy's _X-Forwarded-For_ does not parse.

*request_budget_exhausted* (429)
	One of the requests_per_second budgets.

*deployment_token_rejected* (401)
	The deployment token is missing or wrong.

*not_found* (404)
	An unknown path, or OAuth discovery.

*read_only_header_malformed* (400)
	_Fastly-MCP-Read-Only_ is neither true nor false.

*key_missing* (401)
	No Fastly token was sent.

*key_duplicated*, *key_too_long*, *key_unexpanded*, *key_malformed* (400)
	It is not one token of at most 4096 characters, or it is a _${VARIABLE}_.

*sign_in_required*, *fastly_token_refused*, *named_key_rejected* (401)
	The server has grants, and the caller sent nothing, a Fastly token of their own,
	or a key that is not in [identity.keys].

*access_token_wrong_issuer*, *access_token_wrong_audience*, *access_token_expired* (401)
	The token's _iss_, _aud_ or _exp_.

*access_token_invalid* (401)
	It is not a JWT, is not signed by the provider, is not valid yet, or lacks a claim.

*provider_unavailable* (503)
	No cached key fits the token, and the provider's keys could not be fetched.

*insufficient_scope*, *no_grant* (403)
	oidc.scopes; no grant names the caller, or the provider left their groups out.

*held_token_rejected* (503)
	Fastly does not accept the grant's token. *fastlymcpd doctor* says why.

*token_busy* (429)
	max_in_flight_per_token.

*validation_budget_exhausted*, *validation_queue_full*, *validation_rate_limited* (429)
	The budgets for lookups, max_waiting_lookups, or Fastly's own rate limit.

*validation_unavailable* (503)
	Fastly did not answer, or a proxy or firewall answered in its place.

*key_rejected*, *key_expired* (401)
	Fastly does not accept the token.

*customer_not_allowed* (403)
	allowed_customers.

*method_not_allowed* (405), *media_type_unsupported* (415)
	The request is not a POST of uncompressed application/json.

*body_too_large* (413), *body_timeout* (408)
	max_body_bytes; body_seconds.

*body_not_json*, *body_too_deep*, *batch_unsupported*, *message_invalid* (400)
	The body is not one JSON-RPC message of at most 200 levels.

*revision_unsupported* (400)
	_MCP-Protocol-Version_ is unknown, and the body names no revision.

*mcp_header_mismatch* (400)
	_Mcp-Method_ or _Mcp-Name_ is repeated, differs from the body, or is missing
	where it is required.

*max_result_header_malformed* (400)
	_Fastly-MCP-Max-Result-Bytes_ is not a number of at least 20000.

The routes under _/changes/_ pass the same checks as far as customer_not_allowed,
and have these of their own:

*change_unknown* (404)
	There is no such change, or the caller may not see it.

*approval_forbidden* (403)
	The change is the caller's own, the caller is read-only, or the token lacks
	global scope and did not plan it.

*change_conflict* (409)
	The digest differs, the change needs no approval, or it is no longer a plan.

*store_unavailable* (503)
	The store can't be used.

# EXAMPLES

```
fastlymcpd audit --since 1h --writes
fastlymcpd audit --user ada@example.com
fastlymcpd audit --request ID
journalctl -u fastlymcpd -x -p warning
```

# FILES

_/usr/share/fastlymcpd/detections_
	Sigma rules for probe and sandbox_violation records, among others.

# SEE ALSO

*fastlymcpd*(8), *fastlymcpd.toml*(5), *journalctl*(1)

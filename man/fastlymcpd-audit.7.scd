fastlymcpd-audit(7)

# NAME

fastlymcpd-audit - the audit trail of fastlymcpd

# DESCRIPTION

*fastlymcpd*(8) records each request, each execution and each Fastly call,
allowed or refused. It never records a token, code, a result, an error's text,
or an option's value other than the ids and names in a call's path.

The service writes to the journal, or to a file of JSON lines; see [audit] in
*fastlymcpd.toml*(5). While the sink fails, records are held, and beyond 10,000
they are dropped and counted.

Every record has *event* and *time* (ISO 8601, UTC). A field with no value is
left out. Strings are cut to 128 characters, and control characters become "?".
These fields mean the same wherever they appear:

*requestId*
	Joins the records of one request. The response has it in _X-Request-Id_.

*sourceIp*
	The client's address, from _X-Forwarded-For_ if the peer is a trusted proxy.

*tokenId*, *userId*, *customerId*
	Fastly's ids for the caller.

*codeSha256*
	The snippet's digest.

# THE JOURNAL

An entry has each field under a name such as FASTLYMCPD_REQUEST_ID, the event in
FASTLYMCPD_EVENT, and the whole record in FASTLYMCPD_JSON. Each event has a
MESSAGE_ID that never changes, and *journalctl -x* explains it. Any process can
send these fields, so select by unit too.

# EVENTS

## startup

A listener is ready. MESSAGE_ID=de1c1e1dd6255ee5aeed744372813ff9, info.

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

## request_rejected

A request was refused before it reached a tool.
MESSAGE_ID=ae083dc19ef75909a941d90568c49025, info.

*requestId*, *sourceIp*, *status*, *category*
	The request, its HTTP status, and the check that failed, such as key_missing
	or host_rejected.

*count*
	Under a flood, how many like requests the record stands for.

## probe

A request looked like an attack on FastlyMCP (CVE-2026-7220), and was refused.
MESSAGE_ID=2482df0435385020aeca54498060488f, warning.

*requestId*, *sourceIp*, *tokenId*, *count*
	As above.

*indicator*
	The sign: path, command_parameter or fastly_cli_tool.

## mcp_request

An identified caller's request ended.
MESSAGE_ID=c328f01bb1c95c6aa8dc19657f9154f8, info.

*requestId*, *sourceIp*, *tokenId*, *customerId*
	The request and its caller.

*era*, *method*, *tool*
	The protocol's generation, legacy or modern, and what was called. A name that
	the server does not know is "other". The routes under /changes/ have the methods
	changes/show, changes/approve and changes/reject.

*validationCache*
	How the token was checked: hit, miss or coalesced.

*status*, *outcome*, *durationMs*
	The HTTP status, completed or disconnected, and the time taken.

## execution

A snippet ended, or was not admitted.
MESSAGE_ID=eebf6eb57f2f52f88dbc38245811b592, info.

*requestId*, *tokenId*, *customerId*, *codeSha256*, *executionRuntime*, *executionRuntimeVersion*
	Whose snippet it was, and the Node that ran it.

*decision*
	admitted or refused.

*outcome*
	ok, error, timeout, cancelled, oom, cpu_limit, output_too_large, withheld,
	crashed, sandbox_violation, launch_failed, queue_full, queue_timeout or
	identity_unavailable.

*queueMs*, *executionMs*, *cpuMs*, *peakMemoryBytes*
	The time spent waiting and running, and what the process used.

## sandbox_violation

seccomp killed a snippet's process for a system call that Node never makes.
JavaScript alone can't cause this: revoke the token, and investigate.
MESSAGE_ID=28f90d9a238256d383f1cdcbbd724095, err.

*requestId*, *tokenId*, *customerId*, *codeSha256*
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
	The ids and names in the path, but no item key or purged URL.

*decision*, *rule*
	allowed or refused, and what refused it, such as policy.deny.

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
	Who did it. An actor is user:ID, token:ID, principal:ID or root.

*plannedBy*, *approvedBy*, *appliedBy*
	The actors so far.

*steps*, *effect*
	How many writes it has, and the worst effect among them.

## internal_error

The server met a bug of its own.
MESSAGE_ID=b4c73c0431525205b80e0b58d6958e27, err.

*requestId*, *name*, *code*
	The request, the exception's class, and its code if it has one.

## audit_records_dropped

The sink has recovered after losing records.
MESSAGE_ID=8ddf8756c504557081deb0e7ab13a305, warning.

*count*
	The records lost since the last such report.

# EXAMPLES

```
fastlymcpd audit --since 1h --writes
journalctl -u fastlymcpd FASTLYMCPD_REQUEST_ID=ID
journalctl -u fastlymcpd -x -p warning
```

# FILES

_/usr/share/fastlymcpd/detections_
	Sigma rules for probe and sandbox_violation records, among others.

# SEE ALSO

*fastlymcpd*(8), *fastlymcpd.toml*(5), *journalctl*(1)

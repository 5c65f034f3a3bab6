fastlymcpd(8)

# NAME

fastlymcpd - let AI agents work a Fastly account over MCP

# SYNOPSIS

*fastlymcpd* _command_ [_options_]

*fastlymcpd* [*--remote-http* | *--transport* _stdio_|_http_] [_options_]

# DESCRIPTION

*fastlymcpd* is a Model Context Protocol server. An agent finds a method of the
Fastly API with the tools _search_ and _inspect_, and sends JavaScript that calls
it to _execute_ or _execute\_read\_only_. Each snippet runs in a fresh Node
process that holds no token and has no network. The daemon makes the snippet's
calls, applies the operator's policy to them, and records them.

The service listens on http://127.0.0.1:8231/mcp. Each request brings its
caller's Fastly token, in a _Fastly-Key_ header, unless the server holds the tokens
and callers sign in. TLS is optional: see http.tls_cert_file.
_/healthz_ and _/readyz_ answer health checks.

# COMMANDS

*supervise*
	What _fastlymcpd.service_ runs. As root it makes the cgroup tree, the
	nftables table and the socket. Then it becomes the service user for good,
	and keeps one listener serving. It refuses a config or a credential that anyone
	but root can write, also through a directory or link above it.

*reload*
	Have the running supervisor read its config again, and wait for the outcome.
	A new listener starts before the old one drains. If the config is wrong, or
	the change needs a restart, the command fails and the old listener goes on.
	What still runs in the old one must pass both the old policy and the new.
	A reload also reads the TLS files and those of deployment tokens and held
	tokens again, which SIGHUP can't do.

*serve*
	Run the listener in the foreground, without root. Each request brings its
	token.

*stdio*
	Serve one user on standard input and output, with that user's token.

*exec* [*--inputs* _json_] _code_
	Run the body of an async JavaScript function, and print the tool's JSON. A
	_code_ of *-* is read from standard input. Only API calls need a token.
	_json_ is an object for the global _inputs_, or *@*_file_ for a file of up to
	1 MiB that holds one.

*plan* [*--inputs* _json_] [*--reason* _text_] _code_
	Run the code as *exec* does, but hold its writes, and show what they would
	change. The plan is kept under an id.

*apply* _id_
	Show a plan, ask for confirmation, and send it, with progress on standard
	error. It also resumes an interrupted change. Nothing is sent twice.

*undo* _id_
	Make and show the plan that reverses a change. *apply* sends it.

*changes* [_id_]
	List recent changes, or show one in full.

*approve* _id_
	Show a plan, ask for confirmation, and approve the requests that were shown.

*reject* _id_
	End a plan or an interrupted apply, so that it can never be applied or resumed.

*freeze* [*--service* _id_]
	Refuse every write from the next call on. See *INCIDENT OPTIONS*.

*unfreeze* [*--service* _id_]
	Lift every freeze, or only those of the services named.

*block* _caller_...
	Refuse these callers' tool calls, approvals and Fastly calls, reads included. A
	plan that they approved earlier must be approved again before it can start.

*unblock* _caller_...
	Lift the blocks that were set with these names. It exits 1 if one has none.

*ps* [*--json*]
	List the snippets and applies that this host's HTTP listeners run, with who
	asked, for how long and the writes sent so far; and the freezes and blocks.

*cancel* _id_... | *--all*
	Stop a snippet, or interrupt an apply, by its id in *ps*. Its caller is told
	who did it and why, and may run it again unless a freeze or a block forbids.

*search* _query_...
	Find API methods by plain words, name or path.

*inspect* _method_
	Describe a method's options and response.

*check-config* [*--dump*]
	Check the settings, the credential files and the policy. Connects to nothing.
	It exits 78 for what can't start on this host, such as a missing
	*sandbox.node* or one port used twice. It warns, and exits 0, of what may run
	but not as meant: a placeholder or a secret in place of an id, and a file that
	the packaged unit or the service user can't reach. It judges access by modes
	alone, not by ACLs or SELinux.

	*--dump* prints every setting as TOML, with the file, variable or option that
	it came from. It hides *secrets.tweak*, the hashes of keys and any value that
	looks like a token. It reads the files as they are now, and does not see the
	unit's Environment=.

*doctor* [*--json*]
	Show each protection as on or off, with the reason and the fix. *--json*
	prints one JSON object. Run as root, it does its trial execution as
	*supervisor.user*, or as nobody if there is no such user; that user must be
	able to run the program, its Python and Node. cgroup and nftables are off
	while the service is not running. It also shows what Fastly last told the
	service of each held token, and whether the provider's keys are loaded.

*audit* [_filters_]
	List the Fastly calls in the audit trail. See *AUDIT OPTIONS*. Standard error
	says which source was read, whether the other has records too, and what is
	torn, lost or missing. It goes on if the config has a mistake. A large trail is sorted in
	_$TMPDIR_.

*new-key* [*--json*] _name_
	Make a named key, and print it once, with the line for [identity.keys]. Stores
	nothing.

*reveal* [*--caller* _name_] [_wrapper_]
	Print the argument, or standard input, with every _{ENCRYPTED:...}_ wrapper
	opened. Needs the token, or the key, that the wrappers were made with. Uses no
	network. Values are put in as they are, without JSON escapes. With *--caller*
	subject:_NAME_ or key:_NAME_, root opens those of a caller who signed in.

With no command, the options choose the mode as fastly-mcp's do:

*--remote-http*
	The same as *serve*.

*--transport* _stdio_|_http_
	_stdio_, the default, is the command of that name. _http_ serves every
	request with the server's own token; off loopback it needs a deployment
	token.

# OPTIONS

Options go after the command. An option overrides a variable, which overrides
the config file. *fastlymcpd.toml*(5) describes the setting that each names.
An option that has no effect on a command gets a warning.

*-h*, *--help*
	Show the usage, of the program or of a command.

*-V*, *--version*
	Show the version, and in a package its release too, as in 0.2.0-1.

*--config* _file_
	Read this file in place of _/etc/fastlymcpd/config.toml_.

*--read-only*
	Refuse every write (policy.read_only).

*--token-file* _file_
	The Fastly token, in the one-token modes (api.token_file).

*--api-url* _url_, *--realtime-url* _url_
	Fastly's two origins (api.url, api.realtime_url).

*--audit-log* _file_
	Append audit records there, whatever sink the config names (audit.file).

*--remote-max-executions* _n_
	Executions that run at once (admission.max_executions).

*--remote-execution-memory* _MiB_
	Memory for each execution (sandbox.memory_mb).

*--encrypt-secrets*, *--no-encrypt-secrets*
	Hide secrets from the model, which is the default, or show them
	(secrets.encrypt).

*--encrypt-key* _hex_
	The key for secrets, in the one-token modes. Prefer secrets.key_file.

*--result-dir* _directory_
	Where oversized results go, or _off_ (results.directory).

*--max-result-bytes* _n_
	For *stdio*, or with no command: lower results.max_bytes to _n_, which is at
	least 20000. It can't raise it.

*--input-dir* _directory_
	Let snippets read and send the files in it (inputs.directory). *apply* needs it
	too, if the plan used a file.

# HTTP OPTIONS

*--http-host* _host_, *--http-port* _port_
	The address to listen on (http.host, http.port).

*--http-socket* _path_
	Listen on a Unix socket instead (http.socket).

*--http-path* _path_
	The MCP endpoint's path (http.path).

*--http-allow-network*
	Listen on every interface (http.allow_network).

*--http-allow-host* _host_
	Accept this Host header. Repeatable (http.allow_hosts).

*--http-allow-origin* _origin_
	Accept this browser origin. Repeatable (http.allow_origins).

*--http-trusted-proxy* _network_
	Believe its X-Forwarded-For. Repeatable (http.trusted_proxies).

*--http-auth-token-file* _file_
	Deployment tokens, one to a line (http.auth_token_file).

*--http-auth-token* _token_
	One deployment token. Prefer the file.

*--http-json*, *--http-sse*
	Answer with JSON, or with an event stream (http.response_mode).

# CHANGE OPTIONS

*plan*, *apply* and *undo* need a Fastly token. *changes*, *approve* and *reject*
need none: they read this host's store. Root uses the service's store, may approve
any plan, and may apply or undo anyone's change with a token of its own. Another
user has a store of their own, and acts as the author of what is in it.

Secrets are shown as _[hidden]_. A credential that *apply* has just made is shown
as a wrapper, which *reveal* opens. Unless audit.sink or audit.file is set, these
commands write their audit records to the journal, if the host has one.

*--json*
	Print JSON in place of the text. A plan that is shown for confirmation then
	goes to standard error.

*--yes*
	Have *apply* or *approve* go on without asking.

*--server* _url_
	Have *changes* _id_, *approve* or *reject* ask that server, as the owner of the
	Fastly token, named key or access token in *--token-file*. Plain HTTP is for loopback only.
	A private CA goes in api.ca_file. The command brings no client certificate, so
	reach a server that has http.tls_client_ca_file through its proxy.

*--sign-in*
	Sign in to that server in place of sending a token. The command prints a link for
	a browser on the same machine, and stores nothing.

*--client-id* _id_
	Sign in as this public OAuth client, where the provider lets none register. The
	command prints the redirect URI that the client needs, on port 8232.

*--server-token-file* _file_
	That server's deployment token, if it needs one.

*--service* _id_, *--since* _when_, *--limit* _n_
	Narrow the list that *changes* prints, which has the newest 20 by default.
	_when_ is as for *audit*.

# INCIDENT OPTIONS

A freeze or a block binds running snippets, applies and draining listeners from
their next call. A write that has been sent runs to its end. An apply is
interrupted, and can be resumed after the lift. Plans and reads go on under a
freeze. Neither stops root from making and applying an undo.

Each is a file in the state directory, which is written before the config is read,
and a row in the store. Replicas ask a shared store four times a second. If the
config is broken or the store can't be reached, the command binds this host, says
that other replicas were not told, and exits 3. This host's service tells them
once it reaches the store. A replica that can't reach the store goes by what it
last knew. A file that can't be read counts as a freeze, until *unfreeze*. If the
config or audit.file can't be used, the audit record goes to the journal.

The commands need root and no running service. For a server that another user
runs, including *stdio*, set STATE_DIRECTORY to its state directory.

A _caller_ is user:_ID_ or token:_ID_, by Fastly's ids; subject:_NAME_,
group:_NAME_ or key:_NAME_; or login:_NAME_, in any case. A name without a kind
stands for all of them. A Fastly token whose ids are unknown could be any, so a
block of a user or a token also refuses its Fastly calls. A held token's id names
all who share it. If people can change their own login, block the subject, which
*ps --json* shows.

*--reason* _text_
	Goes into the audit trail, the status and each refusal, so callers see it. So
	does the operator's name, which is that of the login behind *sudo*(8).

*--service* _id_
	Freeze only this service. Repeatable. Writes that could be any service's, such
	as a purge by URL or an item in a KV store, are refused too.

*--all*
	Have *cancel* stop all that runs or waits on this host.

# AUDIT OPTIONS

*--since* _when_, *--until* _when_
	An age, such as _30m_, _1h_ or _7d_, or an ISO 8601 time, which is UTC unless
	it has an offset.

*--writes*
	Only writes, refused ones included.

*--service* _id_
	Only calls whose path names this service.

*--token* _id_, *--customer* _id_
	Only this caller's calls, by Fastly's ids. A token's id is not its secret.

*--user* _name_
	Only this person's calls: a login, in any case; a subject; a key's name; or a
	Fastly user id. To say which, put _login:_, _subject:_, _key:_ or _user:_ before it.

*--request* _id_
	Only this request, by its requestId, clientRequestId or traceId. Below the
	table come up to 100 of its other records, such as a refusal.

*--json*
	Print a JSON array in place of the table.

*--file* _path_
	Read this file and its rotations. The default is audit.file, if it is set. If
	the config can't be parsed, it is the newest _/var/log/fastlymcpd/\*.jsonl_.

*--unit* _name_
	Read this unit's records from the journal, which takes root or the group
	_systemd-journal_. The default is _fastlymcpd.service_.

# HTTP

The transport is stateless Streamable HTTP. When ready, the listener prints
"listening on _URL_" on standard error. A client that does not take its response
within 30 s is cut off.

The Fastly token is taken from the first of _Fastly-Key_, _Authorization: Bearer_
(unless a deployment token is set) and _X-API-Key_. It is checked with GET
/tokens/self, or GET /current_user if that is forbidden, in which case its id is
unknown. A token whose customer is unknown may search and inspect, but not
execute. A rejection is cached for 10 s.

Once there is a grant, _Authorization: Bearer_ holds a named key or an OAuth access
token, and is never sent to Fastly. With [identity.oidc], a 401 points to
_/.well-known/oauth-protected-resource_, which names the provider.

_Fastly-MCP-Read-Only: true_ makes a request read-only. _false_ changes nothing.

_Fastly-MCP-Max-Result-Bytes_ lowers results.max_bytes for the request, for every
tool. It is at least 20000, and of several values the lowest counts. The
description of _execute_ still states the server's own limit.

A gateway may set rules by _Mcp-Method_ and _Mcp-Name_. In every revision, each
must come at most once and match the body, or the request is refused with -32020.
_Mcp-Name_ may be in the specification's Base64 form, which a rule must allow for.
Under a version header later than 2025, a call needs both, unless it is to _search_
or _inspect_. Older clients send neither, so a gateway must refuse or parse their
requests.

A client of the 2025 revisions cancels with _notifications/cancelled_, its token
and the _Mcp-Session-Id_ that _initialize_ gave. That id only tells one token's
clients apart: it is not stored, and never expires.

These deviations from the specification are accepted: any _Accept_ header or
none, a trailing slash, a stale session id, a byte order mark, and _arguments_
sent as JSON text. Requests for resources, prompts or a log level get empty
answers. If the version header and the body disagree, the body decides. Batches
and _subscriptions/listen_ are refused.

*--server* uses these routes. Each answers with the change, its secrets hidden,
and its _digest_.

*GET /changes/*_id_
	For its author, and if it needs approval, for approval.approvers of the same
	Fastly account.

*POST /changes/*_id_*/approve*
	The body is {"digest": "..."}. For the same people, but with approval.by =
	"another" not for its author, under any token.

*POST /changes/*_id_*/reject*
	For whoever may see it, until it is applied.

# STDIO

The handshake and _tools/list_ are answered at once, and a tool call waits for the
sandbox to start. The handshake is optional, so one request can be piped in. At
the end of input, the server answers all that it has read. A cancel notification,
SIGTERM or a client that dies cancels the execution.

A request that is invalid, in a batch or over 4 MiB gets an error with its id, if
that can be found. A notification never gets a reply.

If sandbox.node is not set and PATH has no usable Node, the server still starts.
The tools that run code then say what to install, and the others work.

The one-token modes ask Fastly for the token's ids when they are first needed, and
wait 2 s. After a failure, audit records lack the ids, and Fastly is asked again
at most once a minute.

# METRICS

See metrics.port in *fastlymcpd.toml*(5). Each name starts with _fastlymcpd\__. No
label holds a token, an id, an address or a caller's text. A reload resets the
counters. The usual process metrics describe the listener without its children.
Each series is there from the start, at 0, except that requests_total starts with
only MCP's methods and their usual statuses. Alert rules and a
Grafana dashboard are in _/usr/share/fastlymcpd/monitoring_.

*requests_total* {method, tool, status}, *request_seconds* {tool}
	Requests of identified callers, and a histogram of their time.

*requests_rejected_total* {category}, *probes_total* {indicator}
	Refused requests, as in *fastlymcpd-audit*(7).

*token_checks_total* {cache}
	Accepted tokens: hit, miss or coalesced.

*requests_in_flight*, *connections*
	What is open now.

*executions_total* {outcome}, *execution_seconds*, *queue_seconds*
	Executions that ended or were refused, and histograms of the time that they
	ran and waited.

*executions_running*, *executions_waiting*, *ready_children*
	Slots in use, the queue, and children that wait for code. The first two include
	old listeners that are draining.

*applies_running*, *listeners_draining*
	Changes that are being applied, and old listeners that a reload left.

*freezes*, *blocks*, *controls_in_sync*
	The freezes and blocks in force; 0 while a shared store can't be reached, so
	that this replica does not learn of new ones.

*api_calls_total* {kind, result}, *api_call_seconds* {kind}
	Fastly calls, and a histogram of their time. kind is read or write. result is
	2xx to 5xx, 429, refused, unknown, not_sent or held.

*changes_total* {status}
	Changes that reached each status.

*sandbox_violations_total*, *internal_errors_total*
	Children that seccomp killed, and faults of the daemon.

*audit_records_dropped*
	Audit records lost since the start, counted for each sink.

*reloads_failed*, *policy_info* {sha256}
	Reloads that have failed since the last that worked; always 1, with the
	policySha256 of *fastlymcpd-audit*(7).

*protection* {layer}, *ready*, *build_info* {version, release}
	1 if the layer is on; 1 if _/readyz_ answers 200; always 1.

# ENVIRONMENT

*FASTLYMCPD_CONFIG*
	The config file, unless *--config* is given.

*FASTLYMCPD_TABLE_KEY*
	Any setting, by its table and key, as in FASTLYMCPD_HTTP_PORT=8000. Commas
	separate a list. The variables that Kubernetes sets for a service, such as
	FASTLYMCPD_METRICS_PORT=tcp://10.0.0.1:9090, are ignored.

*FASTLY_API_TOKEN*, *FASTLY_MCP_HTTP_AUTH_TOKEN*, *FASTLY_MCP_ENCRYPT_KEY*
	The Fastly token, a deployment token and the key for secrets. *supervise*
	refuses a credential in a variable or an option. Other commands take it with
	a warning, and wipe it from _/proc_.

*FASTLY_MCP_TRANSPORT*
	As *--transport*.

*FASTLY_MCP_HTTP_PORT*, *FASTLY_MCP_HTTP_ALLOW_ORIGIN*, *FASTLY_MCP_ENCRYPT_SECRETS*, *FASTLY_MCP_ENCRYPT_TWEAK*, *FASTLY_MCP_RESULT_DIR*
	fastly-mcp's names for http.port, http.allow_origins, secrets.encrypt,
	secrets.tweak and results.directory.

*HTTPS_PROXY*, *NO_PROXY*
	An HTTP proxy for the calls to Fastly, and the hosts that bypass it. Lower
	case works too. *HTTP_PROXY* has no effect: plain HTTP is never proxied.

*SSL_CERT_FILE*, *SSL_CERT_DIR*
	OpenSSL's overrides of the CA store. To add to the store, set api.ca_file.

*NODE_EXTRA_CA_CERTS*
	A PEM file of certificates to trust besides the host's, like api.ca_file.

*NODE_OPTIONS*
	Never reaches Node. An Inspector flag in it stops the start.

*CREDENTIALS_DIRECTORY*
	Holds the systemd credentials _deployment-token_, _fastly-api-token_,
	_encrypt-key_, _store-key_ and _store-password_. A file that a setting names
	comes first.

*STATE_DIRECTORY*, *XDG_STATE_HOME*
	Where the store of changes is kept; see changes.store in *fastlymcpd.toml*(5).

*SUDO_USER*
	Names the operator of a freeze, a block or a cancel, if the kernel has no login
	for the process but root.

*NO_COLOR*, *TERM*
	Changes are printed in colour on a terminal, unless the first is set or the
	second is _dumb_.

*HOME*
	Passed to Node once at the start, for a version manager's shim. *supervise*,
	and *doctor* when run as root, leave it out.

*RUNTIME_DIRECTORY*
	Where *supervise*, *reload* and *doctor* meet. The default is
	_/run/fastlymcpd_.

*NOTIFY_SOCKET*, *WATCHDOG_USEC*, *LISTEN_PID*, *LISTEN_FDS*, *JOURNAL_STREAM*
	As systemd sets them.

# THE HOST'S FIREWALL

Only the supervisor may write to its table, _inet fastlymcpd_. So a ruleset that
was saved with that table in it fails to load, and a restart of nftables leaves
the host with no firewall. Leave the table out:

```
nft list ruleset | sed '/^table inet fastlymcpd/,/^}/d' > /etc/nftables.conf
```

*doctor* and *supervise* look for a copy in _/etc/nftables.conf_,
_/etc/sysconfig/nftables.conf_, _/etc/nftables.nft_,
_/var/lib/nftables/rules-save_ and the files that these include, and print the
command that removes it. At its start, *supervise* gives its table a name that
no copy has, such as _fastlymcpd_2_, so that the file loads. While it runs, it
warns of a new copy in a file that the service user can read.

# SIGNALS

*SIGTERM*, *SIGINT*
	Answer the requests in flight, then exit. A second one makes *serve* cancel
	them; a write that has been sent still runs to its end.

*SIGHUP*
	*supervise* reloads, and its listeners and their children carry on. *serve* and
	*stdio* reopen the audit file. One that comes while they start waits until
	they can act on it. *exec*, *plan*, *apply* and *undo* stop as for SIGTERM,
	unless they run under *nohup*(1).

# EXIT STATUS

*0*
	Success.

*1*
	The tool returned an error, a change was not confirmed or not applied in full,
	a reload failed, a wrapper did not open, the trail could not be read, or
	*doctor* found a required protection off, a bad held token or a provider that
	does not answer.

*2*
	A mistake on the command line.

*3*
	*apply* sent nothing, because the plan awaits approval. Or a freeze, a block or a
	lift binds this host, but other replicas were not told.

*75*
	A failure that may pass, such as a busy address. systemd tries again.

*78*
	The settings, or the host that they describe, can't be used. systemd does not
	try again.

*129*, *143*
	SIGHUP or SIGTERM stopped *exec*.

# FILES

_/etc/fastlymcpd/config.toml_, _/etc/fastlymcpd/conf.d/\*.toml_
	The settings. Only root may be able to write them.

_/etc/fastlymcpd/credentials/deployment-token_
	If it exists, callers must send one of its lines as a bearer token. Mode 0600.
	The start and *check-config* warn of a file beside it that nothing uses.

_/etc/fastlymcpd/credentials/store-key_, _store-password_
	If they exist, the store's key and PostgreSQL's password. Mode 0600.

_/usr/lib/fastlymcpd/runtime_
	The package's own CPython and Node.

_/usr/share/fastlymcpd_
	Sigma rules, and the list of bundled components.

_/usr/share/doc/fastlymcpd_
	The guides, and configs for HAProxy and nginx.

_/var/lib/fastlymcpd_
	The store of changes, _changes.db_, and the key made for it, _store-key_. Back
	up both. A purge of the package keeps them. Freezes and blocks are in
	_controls_, and the sockets for *ps* and *cancel* in _listeners_.

_/run/fastlymcpd_, _/var/log/fastlymcpd_
	The other places where the service may write.

# EXAMPLES

Apply a change to the config:

	fastlymcpd check-config && systemctl reload fastlymcpd

Find out who changed a service in the last day:

	fastlymcpd audit --since 1d --writes --service SERVICE_ID

Approve a colleague's plan from a laptop:

```
fastlymcpd approve CHANGE_ID --server https://mcp.example.com \\
    --token-file ~/.fastly-token
```

List services from a shell:

```
fastlymcpd exec --token-file ~/.fastly-token \\
    'return (await serviceApi.listServices()).map(s => s.name)'
```

# SEE ALSO

*fastlymcpd.toml*(5), *fastlymcpd-audit*(7), *systemctl*(1), *journalctl*(1)

fastlymcpd.toml(5)

# NAME

fastlymcpd.toml - settings of fastlymcpd

# SYNOPSIS

_/etc/fastlymcpd/config.toml_++
_/etc/fastlymcpd/conf.d/\*.toml_

# DESCRIPTION

The file is TOML, in UTF-8; a byte order mark and CRLF line ends are accepted.
Every setting is optional, and is shown below with its default, if it has one. A
variable overrides the file, and an option overrides both; see *fastlymcpd*(8).
An unknown key or a value of the wrong type is an error.

*fastlymcpd check-config* checks the file, and *systemctl reload fastlymcpd*
applies it without losing a request. A setting marked "Restart" needs *systemctl
restart* instead.

The service, like *serve*, runs in remote mode: each request brings a Fastly
token, or with [[identity.grants]] an access token or a named key.
The one-token modes are *stdio*, *exec* and *--transport http*.

# DROP-INS

The files _conf.d/\*.toml_ beside the config file are read after it, in the byte
order of their names, so _10-a.toml_ comes before _9-b.toml_. They are read even
if the default config file is absent. The service refuses one that anyone but
root can change, as it does the config file.

A later value replaces an earlier one, and so does a later list. There is a
warning if that drops an entry of *policy.deny*, *policy.approve*,
*hardening.require* or *supervisor.blocked_addresses*. Tables in double
brackets, such as [[policy.rules]], add up in the same order; messages number
them from 0, across all the files. *fastlymcpd check-config --dump* shows where
each setting came from.

Hidden files are skipped, and so are names such as _\*.bak_ and _\*.disabled_.
Any other name that does not end in _.toml_ is skipped with a warning.

# [http]

*host*
	The name or address to listen on. Left out, it is 127.0.0.1. "::" takes both
	families. Restart.

*port* = 8231
	0 picks a free one. Restart. While _fastlymcpd.socket_ is enabled, its
	ListenStream= takes the place of the address.

*allow_network* = false
	Makes the default host 0.0.0.0. Restart.

*socket*
	The path of a Unix socket to listen on, in place of TCP. The service can make
	one in _/run/fastlymcpd_. A stale socket file is replaced. Restart.

*socket_mode* = "0660"
	That socket's mode. Restart.

*path* = "/mcp"
	The MCP endpoint.

*allow_hosts* = []
	Host headers to accept, besides loopback's and the machine's own. A name
	without a port allows every port. Off loopback, any IP address passes too.
	Others get a 421.

*allow_origins* = []
	Exact browser origins to accept, such as "https://app.example.com". Others get
	a 403. Those accepted get CORS headers, and may read X-Request-Id, Retry-After
	and Mcp-Session-Id.

*trusted_proxies* = []
	Addresses or networks whose X-Forwarded-For is believed, as it is on the Unix
	socket. The client is the rightmost address that is not trusted. A port after
	an address is ignored.

*auth_token_file*
	A file of deployment tokens, one to a line. Callers must send one as
	_Authorization: Bearer_, beside _Fastly-Key_. Left out, the systemd credential
	_deployment-token_ is used if there is one. A line "_NAME_: _TOKEN_" gives its
	token a name for the audit trail, of up to 31 letters, digits and \_.@-. A
	reload reads the file again. Restart, to name another file or add the first.

*require_auth_token* = false
	Refuse to start or reload without a deployment token, so that a misnamed file
	can't turn the check off.

*tls_cert_file*
	A PEM file: the certificate followed by its chain. With it and
	*tls_key_file*, the listener speaks only TLS, 1.2 or newer; metrics stay in
	plain HTTP. *fastlymcpd reload* reads all three TLS files again, so it is
	enough after a renewal. Restart, if a path changes.

*tls_key_file*
	A PEM file: the certificate's key, with no passphrase. The service reads the
	TLS files while it is root, so only root need be able to. Restart, if
	the path changes.

*tls_client_ca_file*
	A PEM file of CAs. Each connection, health checks included, must then bring a
	certificate from one of them, so use a CA that signs only this server's
	clients. A caller still needs its token. Revocation is not checked. Restart,
	if the path changes.

*response_mode* = "auto"
	"auto" answers in JSON, and streams when the client asks for progress or a 2025
	client may get an approval form. "json" does without both, and "sse" always
	streams. A client that accepts only one form gets that one.

*drain_grace_seconds* = 0
	At a stop, how long _/readyz_ fails before new connections are refused. Set
	it above the time that a load balancer takes to notice.

*max_body_bytes* = 4194304
	The size of a request; at least 1024.

*max_connections* = 4096
	At this many, or at half of the descriptor limit, the longest-idle connection
	makes room for a new one.

*max_in_flight* = 512
	Requests at once. More get a 503.

*max_in_flight_per_token* = 128
	The same for one token, and at most half of max_in_flight. More get a 429.

*header_seconds* = 10
	How long a request's headers may take.

*body_seconds* = 30
	How long its body may take.

*idle_seconds* = 120
	How long an idle connection is kept. Keep it above the proxy's own.

# [identity]

Remote mode checks each token with Fastly. Budgets are per listener, and a spent
one gives a 429. A rate per second allows a burst of ten seconds' worth; a rate
per minute, of one minute's. An address is an IPv4 address or an IPv6 /64. A
token is familiar for an hour after it was last found valid.

*allowed_customers* = []
	The Fastly customer ids whose tokens are accepted. While it is empty, any
	account's are.

*oidc*
	The provider that people sign in with, as a table; see below.

*keys* = {}
	Named keys, as the table [identity.keys]. *fastlymcpd new-key* prints each line:
	a name, and the key's hash. While a key is replaced, its name can have a list of
	hashes.

*grants* = []
	The Fastly tokens that the server holds, each a table as below.

*allow_fastly_tokens* = false
	Once there is a grant, callers' own Fastly tokens are refused. This accepts them
	again, in _Fastly-Key_ only. A deployment token is asked only of those callers.

*cache_seconds* = 60
	How long a valid token goes unchecked; at most 60.

*lookup_seconds* = 5
	How long a check may wait, and then each of its requests may take. Also how
	long fetching the provider's keys may take.

*max_lookups* = 64
	Checks that run at once.

*max_waiting_lookups* = 256
	Checks that wait.

*token_requests_per_second* = 200
	Requests with one token, or of one person or key.

*address_requests_per_second* = 500
	Requests without a familiar token, from one address.

*total_requests_per_second* = 2000
	The same, from all addresses.

*address_lookups_per_minute* = 600
	Checks of unfamiliar tokens, for one address.

*total_lookups_per_minute* = 3000
	The same, for all addresses.

*address_failures_per_minute* = 60
	Checks that end in a rejection. Past it, that address gets no unfamiliar token
	checked.

# [identity.oidc]

Access tokens must be JWTs that the provider signed with RSA, ECDSA or EdDSA.
Clocks may differ by 30 s. The provider's keys are found by discovery, and fetched
again every five minutes and when a token fits none: three times at once, and then
every 5 s. If that fails, the listener keeps the keys that it has. A private CA
goes in api.ca_file.

*issuer*
	The provider's URL, exactly as in a token's _iss_. Required. Plain HTTP is
	accepted for loopback only.

*resource*
	The URL that clients connect to, such as "https://mcp.example.com/mcp".
	Required. Its host counts as one of http.allow_hosts.

*audience*
	What a token's _aud_ must hold. Left out, it is the resource.

*scopes* = []
	Scopes that clients are told to ask for, and that a token must have, in _scope_
	or _scp_. For one with a slash, its last part is enough.

*subject_claim* = "sub"
	The claim that names the person. Choose one that people can't edit.

*groups_claim* = "groups"
	The claim that lists their groups. Dots reach into objects, as in
	"realm_access.roles".

# [[identity.grants]]

The first grant that names a caller chooses the Fastly token that acts for them. A
caller whom none names gets a 403. Names are exact, and case counts.

*subjects* = []
	People, by subject_claim.

*groups* = []
	People, by any of their groups.

*keys* = []
	Names from [identity.keys].

*token_file*
	A file that holds the Fastly token, and that only its owner can read: root, for
	the service. A reload reads it again, and fails if Fastly rejects a new token.

*token_credential*
	In place of token_file, the name of a systemd credential. Restart, also after a
	change to the credential.

*manage_access* = false
	Let these callers make or change tokens, users, roles, invitations, the customer
	and sudo, and send raw writes that match no method.

# [policy]

The policy narrows what a caller's token may do. It is applied to each call as
it would be sent, never to a snippet's text. A pattern is a case-sensitive glob
on _Class.method_, such as "PurgeApi.\*" or "\*.delete\*". One that matches no
method is an error.

*read_only* = false
	Refuse every write. Purges and clones are writes.

*deny* = []
	Refuse the methods that match one of these patterns, whatever allow says.

*allow*
	Refuse the methods that match none of these patterns. It may not be empty.

*services*
	Refuse calls that name a service whose id is not listed, and writes that name
	none. Account-wide reads still pass. It may not be empty.

*approve* = []
	Writes that need approval: effects (draft, purge, live, irreversible) and
	patterns. "live" includes "irreversible", "purge" includes a purge of
	everything, and any entry covers raw writes that match no method. The execute
	tool refuses such a write; it must be planned, approved and applied.

*approve_above_services*
	A change that goes live on more services than this needs approval, as does a raw
	write that matches no method. Each change is counted by itself.

*rules* = []
	Further restrictions for some callers, each a table as below.

# [[policy.rules]]

A rule needs callers and at least one restriction. It applies to a caller whom any
of its lists names. A call must pass the [policy] table and every rule that
applies, so a rule grants nothing.

*customers* = []
	The customer ids that it applies to.

*tokens* = []
	The token ids that it applies to. A token's id is not its secret. That of a
	held token covers everyone whom it acts for.

*users* = []
	The Fastly user ids that it applies to, among callers who bring their own token.

*subjects* = []
	The people that it applies to, as in [[identity.grants]].

*groups* = []
	The groups that it applies to.

*keys* = []
	The named keys that it applies to.

*read_only* = false
	As in [policy].

*deny* = []
	As in [policy].

*allow*
	As in [policy].

*services*
	As in [policy].

*approve* = []
	As in [policy].

*approve_above_services*
	As in [policy].

# [approval]

Who says yes to a change that the policy holds for approval. Root on the host
always may.

*by* = "requester"
	With "requester", the person at the client answers a form; they or an approver
	may also run *fastlymcpd approve*. With "another", only an approver who is not
	the requester may, with that command.

*approvers* = []
	Each is user:_ID_, a Fastly user's id, or subject:_NAME_, group:_NAME_ or
	key:_NAME_. They see, approve and reject the changes of their own Fastly account
	that need approval. For those who sign in, that is their grant's account.

# [hardening]

*require* = []
	Protections without which the daemon exits with status 78. Any other that the
	host lacks is skipped with a warning. The names are vm_context,
	permission_model, seccomp, landlock, heap_cap, prlimit, oom_score_adj,
	no_capabilities, undumpable, cgroup, yama and nftables. Only the service has
	cgroup and nftables, and the commands read this file too.

# [sandbox]

*memory_mb* = 512
	Memory for one execution, in MiB, from 256 to 65536. The JavaScript heap gets
	half.

*timeout_seconds* = 30
	The time for one execution, unless its caller asks for another; at most 3600.
	It is also the limit on CPU time, whatever the caller asks for.

*max_timeout_seconds* = 120
	The most that a caller may ask for. Reads for the history of changes can add
	as much again, so a proxy must wait for twice this, plus admission.wait_seconds.

*ready_children* = 4
	Node processes that are started ahead of need; at most 256.

*node*
	The Node to run, 20.12 or newer. Left out, it is the package's own, or outside a
	package the first usable one on PATH. Bun and Deno are refused. Reload after that
	program is upgraded. It must have no file capabilities (*getcap*(8)). A Node that
	keeps its built-in modules in files, as Fedora's and RHEL's do, may read the
	directories that its build names.

# [admission]

Executions beyond these limits wait, and freed slots go round-robin over
customers and their tokens. Below, N is max_executions. In the one-token modes
the one user has all of it.

*max_executions*
	Executions at once, from 1 to 256. Left out, it is 16 for each core, or the
	memory of the host or the unit over half of sandbox.memory_mb if that is less,
	and at least 2.

*max_per_customer*
	Executions at once for one customer. Left out, three quarters of N.

*max_per_token*
	Executions at once for one token. Left out, a quarter of N, but 8 where that
	is at most half of N.

*max_waiting*
	Executions that wait. Left out, 256. One customer may have seven eighths of
	them, and one token an eighth, but at least 8.

*wait_seconds* = 20
	How long one may wait before it is refused.

*reply_memory_mb*
	The listener's memory for replies on their way to snippets. When it is full,
	calls wait. The default is a sixteenth of the host's memory, up to 256. It is
	taken off the memory that sets the default of *max_executions*.

*request_memory_mb*
	The same, for large requests on their way to Fastly.

# [api]

*url* = "https://api.fastly.com"
	The API's origin. Plain HTTP is accepted for loopback only.

*realtime_url* = "https://rt.fastly.com"
	The origin of real-time analytics.

*ca_file*
	A PEM file of certificates to trust, besides the host's.

*token_file*
	A file that holds the Fastly token, for the one-token modes. Left out, the
	systemd credential _fastly-api-token_ is used, and then FASTLY_API_TOKEN.

*max_response_bytes* = 32000000
	The size of one response, after decompression.

*max_request_bytes* = 64000000
	The size of one call's options as JSON, in which bytes are Base64.

*max_calls* = 2000
	Calls in one execution. Refused calls and pages count; retries do not.

*max_concurrent_calls* = 100
	Calls in flight in one execution. Others wait. A write that waits for its turn
	does not count.

*read_timeout_seconds* = 8
	How long Fastly may be silent before a read is tried again, but at most a third
	of the execution's time. It doubles with each retry.

*write_timeout_seconds* = 30
	How long a write may take once its turn has come, even if its snippet has
	been killed.

# [changes]

The store holds plans and the history that *undo* needs, encrypted. If it can't
be used, the server logs a warning and *execute* still works.

*store* = "sqlite"
	"sqlite" is _changes.db_ in *$STATE_DIRECTORY*. Without that variable, the
	service and root use _/var/lib/fastlymcpd_ (root only if it exists), and others
	_$XDG_STATE_HOME/fastlymcpd_ or _~/.local/state/fastlymcpd_.

	Replicas share a PostgreSQL database, named by a URL such as
	"postgresql://fastlymcpd@db.example.com/fastlymcpd". It may list several hosts,
	and have the options user, sslmode, sslrootcert, sslcert, sslkey and
	target_session_attrs, but no password. To verify the server, give
	sslmode=verify-full and sslrootcert. The user must be able to create tables.
	Restart.

*key_file*
	The store key, as 64 hex digits; else the systemd credential _store-key_.
	PostgreSQL needs one, the same on each replica. Without one, SQLite makes
	_store-key_ beside its database. The store can't be read without its key, and
	refuses any other. Restart.

*password_file*
	PostgreSQL's password; else the systemd credential _store-password_. Restart.

*record* = true
	Keep the writes of *execute* with what they replace, so that they can be
	undone. This costs a read before a write.

*keep_days* = 30
	Older changes are removed, unless they are running or were interrupted within
	the hour.

*max_mb* = 1024
	Past this size of contents, the oldest changes are removed in the same way.

*plan_seconds* = 3600
	How long a plan can be applied, from its approval if it has one.

*timeout_seconds* = 10
	The longest wait for the database. After one such wait, what needs the store
	fails at once until the database answers.

# [audit]

See *fastlymcpd-audit*(7).

*sink* = "auto"
	"journal", "file", "both" of those, "stdout" or "stderr". "auto" is the file if one is set,
	else the journal if standard error leads there, else standard output. *stdio*
	and *exec* use standard error in place of standard output.

*file*
	Append JSON lines here. The service can write in _/var/log/fastlymcpd_, where
	logrotate keeps 52 weeks of each _\*.jsonl_.

*file_mode* = "0600"
	Or "0640", which lets the file's group read it. In _/var/log/fastlymcpd_ that
	is _fastlymcpd-audit_.

*required* = false
	Refuse a write that can't be recorded first in every sink, and fail _/readyz_
	until the sink recovers.

# [metrics]

*host* = "127.0.0.1"
	The IP address for the metrics; "::" is every address. Let only the scraper
	reach it. Restart.

*port*
	Serve Prometheus metrics at http://_host_:_port_/metrics, without
	authentication. Restart.

# [inputs]

*directory*
	In the one-token modes, a snippet may name the files below it with
	_fastly.file(name)_: to read one, up to api.max_response_bytes, or to have it
	sent as an option's value without seeing it. That is how a Compute package, of
	up to 100 MB, is uploaded. Remote mode ignores it.

	No symbolic link is followed, and only regular files with one hard link are
	opened. The server's own config, credentials, audit file and state directory are
	refused, as is any file that holds its token or encryption key.

*exclude* = []
	More files and directories that are refused, such as ["~/site/.git"].

# [results]

*max_bytes* = 100000
	The size of a tool's reply, from 20000 to 4000000. A larger result is replaced
	by a preview. A caller can lower it for itself; see *fastlymcpd*(8).

*directory*
	Where the one-token modes write oversized results, or "off". Left out, it is
	_fastlymcpd-results-UID_ in the temporary directory, and *fastlymcpd exec* and
	*plan* write none. It keeps 20 files of mode 0600 for up to 6 hours,
	with secrets encrypted, and is not used if another user
	can write to it.

# [secrets]

Remote mode always encrypts, with keys derived from each caller's token, so only
seal_fields applies there. With neither a token nor a key, wrappers open only in
the process that made them.

*encrypt* = true
	Replace tokens and credentials in results by wrappers, which the model can
	pass back but can't read.

*seal_fields* = true
	Also wrap the credential fields of Fastly's replies, before the snippet sees
	them. Without it, only secrets of a known shape are wrapped.

*key_file*
	A file of 32 hex digits: a key for shape wrappers that outlives the token.
	Left out, the systemd credential _encrypt-key_ is used if there is one.

*tweak*
	Any text. Shape wrappers open only under the same tweak.

# [supervisor]

*user* = "fastlymcpd"
	The user that the service becomes. Restart.

*blocked_addresses* = []
	Addresses and networks that this user may not reach, besides the clouds'
	metadata services. Port 53 stays open. So does the port of changes.store: at its
	address, or, if the URL has a host name, at all of these. Restart.

*block_forwarded* = false
	Also reject what this host forwards to those addresses, as from containers.
	Restart.

*start_seconds* = 120
	How long a listener may take to become ready.

*hang_seconds* = 30
	How long a listener may be silent before it is replaced; at least 2. Keep the
	unit's TimeoutStartSec= and WatchdogSec= above the sum of these two.

# EXAMPLES

Behind a proxy on the same host, for one account, with no deletions:

```
[http]
allow_hosts = ["mcp.example.com"]
trusted_proxies = ["127.0.0.1"]

[identity]
allowed_customers = ["CUSTOMER_ID"]

[policy]
deny = ["*.delete*"]

[hardening]
require = ["seccomp", "landlock"]
```

# SEE ALSO

*fastlymcpd*(8), *fastlymcpd-audit*(7)

# The tree arrives built, stripped and byte-compiled.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _binary_filedigest_algorithm 8

%global hold /run/systemd/system/fastlymcpd.service.d/upgrade-hold.conf

Name: fastlymcpd
Version: @VERSION@
Release: @RELEASE@
Summary: MCP daemon that lets AI agents work a Fastly account
License: @LICENSE@
Packager: @MAINTAINER@

# The private libraries must neither satisfy nor need other packages.
AutoReqProv: no
Requires: ca-certificates
Requires: glibc >= 2.28
Requires: nftables
Requires: systemd >= 249
Suggests: logrotate
Requires(post): systemd
Requires(preun): systemd
Requires(postun): systemd
@BUNDLED@

%description
Agents find a method of the Fastly API and send JavaScript that calls it. Each
snippet runs in a fresh Node process that holds no token and has no network. A
broker makes its calls, applies the operator's policy and audits each one.

The package carries its own CPython and Node.

%install
cp -al %{staged}/. %{buildroot}

# The scriptlets spell out Fedora's systemd macros, which the rpm of other distributions lacks.
%post
systemd-sysusers fastlymcpd.conf || :
systemd-tmpfiles --create fastlymcpd.conf || :
journalctl --update-catalog || :
if [ "$1" -eq 1 ]; then
    # Not the socket, which is the operator's choice.
    systemctl --no-reload preset fastlymcpd.service || :
fi
if ! /usr/lib/fastlymcpd/before-restart; then
    # It is the old package's last scriptlet that restarts the service. This makes systemd refuse it.
    mkdir -p "$(dirname %{hold})"
    printf '[Unit]\nRefuseManualStart=yes\n' > %{hold}
fi

%preun
if [ "$1" -eq 0 ]; then
    systemctl --no-reload disable fastlymcpd.socket fastlymcpd.service || :
    if [ -d /run/systemd/system ]; then
        systemctl stop fastlymcpd.socket fastlymcpd.service || :
    fi
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -ge 1 ]; then
        systemctl try-restart fastlymcpd.service || :
    fi
fi

%posttrans
if [ -e %{hold} ]; then
    rm %{hold}
    rmdir --ignore-fail-on-non-empty "$(dirname %{hold})"
    systemctl daemon-reload || :
    echo "Then finish the upgrade: systemctl restart fastlymcpd" >&2
    exit 1
fi

%files
%license /usr/share/licenses/fastlymcpd
%doc /usr/share/doc/fastlymcpd
%dir /etc/fastlymcpd
%dir /etc/fastlymcpd/conf.d
%dir /etc/fastlymcpd/credentials
%config(noreplace) /etc/fastlymcpd/config.toml
%config(noreplace) /etc/logrotate.d/fastlymcpd
/usr/bin/fastlymcpd
/usr/lib/fastlymcpd
/usr/lib/systemd/catalog/fastlymcpd.catalog
/usr/lib/systemd/system/fastlymcpd.service
/usr/lib/systemd/system/fastlymcpd.socket
/usr/lib/sysusers.d/fastlymcpd.conf
/usr/lib/tmpfiles.d/fastlymcpd.conf
/usr/share/bash-completion/completions/fastlymcpd
/usr/share/fastlymcpd
%doc /usr/share/man/man?/fastlymcpd*
/usr/share/zsh/site-functions/_fastlymcpd

%changelog
* @DATE@ @MAINTAINER@ - @VERSION@-@RELEASE@
- @CHANGE@

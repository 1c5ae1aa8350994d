#!/bin/sh
# Installs whatever programs.txt lists and this machine lacks, or names it if it cannot.
set -eu

programs="" packages=""
while read -r program package; do
    case $program in "#"* | "") continue ;; esac
    if ! command -v "$program" >/dev/null; then
        programs="$programs $program" packages="$packages $package"
    fi
done <"$(dirname "$0")/programs.txt"
[ -n "$programs" ] || exit 0

install() {
    # One broken source makes the update fail, though the others may have all that is needed.
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $packages >/dev/null || return
    # Debian starts a server as it installs it, and again at each boot. The tests start their own.
    for package in $packages; do
        if [ -x "/etc/init.d/$package" ]; then
            service "$package" stop >/dev/null || echo "Could not stop the $package service." >&2
            update-rc.d "$package" disable || echo "Could not disable the $package service." >&2
        fi
    done
}

if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    echo "Installing for the tests:$packages"
    PATH=$PATH:/usr/sbin:/sbin
    install && exit 0
fi
echo "Not installed, so their tests are skipped:$programs (on Debian: sudo apt-get install$packages)"

# Part of ./dev: the `fetch-checkers` command, for the dashboard's tests. Installing Prometheus
# would start its server, so only promtool is taken from its package.
# shellcheck shell=bash disable=SC2154

command_fetch-checkers() {
    local folder=$deps/checkers package=prometheus
    (($# == 0)) || misuse "fetch-checkers takes no arguments"
    if [[ $(package_source) != apt ]]; then
        say "Chromium and promtool come only from apt, so their suites need them installed"
        return
    fi
    # Ubuntu's Chromium is a snap, which needs a service.
    if ! have chromium && grep -qx ID=debian /etc/os-release; then
        apt_install chromium fonts-liberation
    fi
    if have promtool || [[ -d $folder ]]; then
        return
    fi
    apt_refresh
    if apt-cache show promtool >/dev/null 2>&1; then
        package=promtool
    fi
    say "unpacking promtool into $folder"
    apt_download "$folder.partial" "$package"
    dpkg-deb --fsys-tarfile "$folder.partial"/*.deb |
        tar -x -C "$folder.partial" --strip-components=3 ./usr/bin/promtool
    rm "$folder.partial"/*.deb
    mv "$folder.partial" "$folder"
}

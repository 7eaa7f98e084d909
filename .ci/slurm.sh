# Part of ./dev: the `fetch-slurm` command. Installing Slurm's packages would start their services
# and enable them for the next boot, so they are only unpacked, to where tests/slurm looks first.
# shellcheck shell=bash disable=SC2154

command_fetch-slurm() {
    local folder=$deps/slurm package
    local packages=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins)
    (($# == 0)) || misuse "fetch-slurm takes no arguments"
    [[ ! -d $folder ]] || return 0
    if [[ $(package_source) != apt ]]; then
        say "Slurm comes only from apt, so its suite is skipped unless it is installed"
        return
    fi
    apt_install libhwloc15 libnuma1
    say "unpacking into $folder: ${packages[*]}"
    apt_download "$folder.partial" "${packages[@]}"
    for package in "$folder.partial"/*.deb; do
        dpkg-deb --extract "$package" "$folder.partial"
        rm "$package"
    done
    mv "$folder.partial" "$folder"
}

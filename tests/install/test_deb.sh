#!/usr/bin/env bash
# Makes the Debian package, reads its fields, and runs the tutorial on its unpacked files.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

need dpkg-deb dpkg-shlibdeps file
[[ ! -s $TEST_BUILD/conda-prefix || -z $(<"$TEST_BUILD/conda-prefix") ]] ||
    skip "this build's libraries are not Debian's"

cpack --config "$TEST_BUILD/CPackConfig.cmake" -B "$scratch" >/dev/null
package=cudacluster_${TEST_VERSION}_$(dpkg --print-architecture).deb
depends=$(dpkg-deb --field "$package" Depends)
for name in libc6 libzmq5 libyaml-0-2 libhwloc15 libjansson4 libucx0 libmicrohttpd12; do
    expect_text "$depends" "$name"
done
expect_text "$(dpkg-deb --info "$package" postinst)" ldconfig

dpkg-deb --extract "$package" root
[[ $(ls root) == usr ]]
export PATH=$scratch/root/usr/bin:$PATH PKG_CONFIG_PATH=$scratch/root/usr/lib/pkgconfig
use_small_clusters
extract_blocks docs/tutorial.md
run_tutorial_script with-pkg-config.sh
run_tutorial_script with-programs.sh

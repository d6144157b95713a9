#!/usr/bin/env bash
# Runs the cpu and debug conformance tests on Arm's Linux Python under QEMU. All arguments go to pytest.
# Needs Debian 12 and pip. The first run fetches all else into $KA_SYSTEMS_DIR/aarch64.
set -euo pipefail
cd "$(dirname "$0")/.."
. tools/other_systems.sh
home=$systems/aarch64

if [ ! -e "$home/ready" ]; then
    rm -rf "$home"
    unpack_debian "$home/qemu" "$(dpkg --print-architecture)" qemu-user-static
    unpack_debian "$home/debian" arm64 python3.11 libstdc++6 libgomp1
    unpack_wheels "$home/debian/usr/lib/python3/dist-packages" \
        --platform manylinux2014_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64
    # With -0 this script is sys.executable, so that Python's child processes are emulated too.
    cat > "$home/debian/usr/bin/run" <<'END'
#!/usr/bin/env bash
root=${0%/usr/bin/run}
exec "$root/../qemu/usr/bin/qemu-aarch64-static" -cpu "${QEMU_CPU:-neoverse-n1}" -L "$root" -0 "$0" \
    "$root/usr/bin/python3.11" "$@"
END
    chmod +x "$home/debian/usr/bin/run"
    touch "$home/ready"
fi

PYTHONPATH=$PWD run_tests "$home/debian/usr/bin/run" "$@"

#!/usr/bin/env bash
# Runs the cpu and debug conformance tests on Windows' Python under Wine. All arguments go to pytest.
# Needs x86-64 Debian, pip and micromamba. The first run fetches all else into $KA_SYSTEMS_DIR/wine.
set -euo pipefail
cd "$(dirname "$0")/.."
. tools/other_systems.sh
home=$systems/wine

if [ ! -e "$home/ready" ]; then
    rm -rf "$home"
    unpack_debian "$home/debian" amd64 wine64 libwine libz-mingw-w64
    rm "$home/debian/usr/lib/wine/wineserver"  # a wrapper that knows only the system's folders
    install -Dt "$home/prefix/drive_c/windows/system32" "$home/debian/usr/x86_64-w64-mingw32/lib/zlib1.dll"
    micromamba create -q -y -p "$home/python" --platform win-64 -c conda-forge python=3.11
    # pip reads the markers of dependencies as for this system, so it would miss these two.
    unpack_wheels "$home/python/Lib/site-packages" --platform win_amd64 colorama tzdata
    cat > "$home/run" <<'END'
#!/usr/bin/env bash
set -o pipefail
home=$(dirname "$0")
export WINEPREFIX=$home/prefix WINEDEBUG=-all WINESERVER=$home/debian/usr/lib/wine/wineserver64
export LD_LIBRARY_PATH=$home/debian/usr/lib/x86_64-linux-gnu:$home/debian/lib/x86_64-linux-gnu
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml="  # Microsoft's C library, and no prompts to install more
# Python starts under Wine only if all three streams are pipes.
: | "$home/debian/usr/lib/wine/wine64" "$home/python/python.exe" "$@" 2>&1 | cat
END
    chmod +x "$home/run"
    touch "$home/ready"
fi

PYTHONPATH="Z:$PWD" run_tests "$home/run" "$@"

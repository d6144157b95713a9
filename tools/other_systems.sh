# Sourced by the scripts that test on other systems. It needs no root, and installs nothing on the system.

systems=$(realpath -m "${KA_SYSTEMS_DIR:-build/systems}")

# unpack_debian FOLDER ARCHITECTURE PACKAGE...
# Unpacks the packages into FOLDER, with those of their dependencies that this system lacks.
unpack_debian() {
    local root=$1 architecture=$2 state=$1.apt status=/var/lib/dpkg/status
    shift 2
    [ "$architecture" = "$(dpkg --print-architecture)" ] || status=/dev/null
    mkdir -p "$root" "$state/lists/partial" "$state/archives/partial"
    local apt=(
        apt-get -qq -o "Dir::State=$state" -o "Dir::State::status=$status" -o "Dir::Cache=$state"
        -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
        -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)"
    )
    "${apt[@]}" update
    "${apt[@]}" install --download-only --reinstall --no-install-recommends "$@"
    for package in "$state"/archives/*.deb; do
        dpkg-deb --extract "$package" "$root"
    done
    rm -r "$state"
}

# unpack_wheels FOLDER PIP_ARGUMENT...
# Unpacks what the project and its tests need, for Python 3.11 on the platform that the arguments name.
unpack_wheels() {
    local site=$1
    shift
    python3 -m pip install -q --target "$site" --python-version 3.11 --only-binary :all: ".[test]" "$@"
    rm -r "$site/numba_ka"  # its entry points stay, and its code comes from the working tree
}

# run_tests PYTHON PYTEST_ARGUMENT...
run_tests() {
    local python=$1
    shift
    KA_TEST_BACKENDS=${KA_TEST_BACKENDS:-cpu,debug} "$python" -m pytest -o testpaths=tests/conformance "$@"
}

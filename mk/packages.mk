# The Debian 12 packages that each job needs. `make packages-NAME` prints a list.

# A header of each library, and its package.
BUILD_HEADERS := stdio.h:libc6-dev bpf/libbpf.h:libbpf-dev elfutils/libdw.h:libdw-dev \
	libelf.h:libelf-dev libiberty/demangle.h:libiberty-dev perfmon/pfmlib.h:libpfm4-dev \
	protobuf-c/protobuf-c.h:libprotobuf-c-dev jansson.h:libjansson-dev csv.h:libcsv-dev \
	ini.h:libinih-dev lzma.h:liblzma-dev xxhash.h:libxxhash-dev zlib.h:zlib1g-dev \
	libdeflate.h:libdeflate-dev curl/curl.h:libcurl4-openssl-dev microhttpd.h:libmicrohttpd-dev \
	curses.h:libncurses-dev
BUILD_PROGRAMS := $(firstword $(CC)):gcc $(AR):binutils $(CLANG):clang $(BPFTOOL):bpftool \
	protoc-c:protobuf-c-compiler

packages_of = $(foreach pair,$(1),$(lastword $(subst :, ,$(pair))))

PACKAGES_libraries := $(call packages_of,$(BUILD_HEADERS))
PACKAGES_build := $(call packages_of,$(BUILD_PROGRAMS)) $(PACKAGES_libraries)

# The rest are named after the goals that need them.
PACKAGES_demo := libc6-dbg
PACKAGES_deb := dpkg-dev
PACKAGES_test := $(PACKAGES_deb) libcmocka-dev bats jq procps curl git tmux man-db openssl systemd \
	g++ lld mold llvm dwz pkg-config libc6-dbg libc6-arm64-cross libdebuginfod1 xz-utils bzip2 \
	golang-go nodejs default-jdk-headless python3 python3-dev libpython3.11 python3-yaml \
	linux-perf likwid libdevel-nytprof-perl sqlite3 redis-server redis-tools prometheus \
	clickhouse-server clickhouse-client python3-selenium chromium chromium-driver fonts-dejavu-core
PACKAGES_test-vm := qemu-system-x86 qemu-system-arm busybox-static cpio jq mawk lld python3
PACKAGES_bench := $(PACKAGES_test) bpftrace time
PACKAGES_fuzz := libclang-rt-dev lld
# Node.js from elsewhere than Debian brings its own npm, and conflicts with Debian's.
PACKAGES_lint := clang-format clang-tidy shellcheck libcmocka-dev python3-dev pkg-config pyflakes3 \
	$(if $(shell command -v npm),,npm)

# Packages that would start a service. Tests start these servers themselves, on loopback.
SERVICE_PACKAGES := redis-server prometheus clickhouse-server

packages-%:
	@echo $(PACKAGES_$*)

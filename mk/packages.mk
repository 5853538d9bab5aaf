# The packages that each job needs, on Debian 12 and 13. `make packages-NAME` prints a list.

RELEASE := $(shell . /etc/os-release 2>/dev/null && echo $$VERSION_CODENAME)
# $(call by_release,FOR DEBIAN 12,FOR NEWER RELEASES)
by_release = $(if $(filter bookworm,$(RELEASE)),$(1),$(2))

# The compilers whose BPF is tested: the oldest, Debian 13's own, and the newest.
CLANG_VERSIONS ?= $(call by_release,14,17) 19 22

# A header of each library, and its package.
BUILD_HEADERS := stdio.h:libc6-dev bpf/libbpf.h:libbpf-dev elfutils/libdw.h:libdw-dev \
	libelf.h:libelf-dev libiberty/demangle.h:libiberty-dev perfmon/pfmlib.h:libpfm4-dev \
	protobuf-c/protobuf-c.h:libprotobuf-c-dev jansson.h:libjansson-dev csv.h:libcsv-dev \
	ini.h:libinih-dev lzma.h:liblzma-dev xxhash.h:libxxhash-dev zlib.h:zlib1g-dev \
	libdeflate.h:libdeflate-dev curl/curl.h:libcurl4-openssl-dev microhttpd.h:libmicrohttpd-dev \
	curses.h:libncurses-dev zstd.h:libzstd-dev Zydis/Zydis.h:libzydis-dev
BUILD_PROGRAMS := $(firstword $(CC)):gcc $(AR):binutils $(CLANG):clang $(BPFTOOL):bpftool \
	protoc-c:protobuf-c-compiler

packages_of = $(foreach pair,$(1),$(lastword $(subst :, ,$(pair))))

PACKAGES_libraries := $(call packages_of,$(BUILD_HEADERS))
PACKAGES_build := $(call packages_of,$(BUILD_PROGRAMS)) $(PACKAGES_libraries)

# The rest are named after the goals that need them.
PACKAGES_demo := libc6-dbg
PACKAGES_deb := dpkg-dev
PACKAGES_test := $(PACKAGES_deb) libcmocka-dev bats jq procps curl git tmux man-db openssl systemd \
	g++ lld mold llvm dwz pkg-config libc6-dbg libc6-arm64-cross xz-utils bzip2 \
	golang-go nodejs default-jdk-headless python3 python3-dev python3-yaml \
	linux-perf likwid libdevel-nytprof-perl sqlite3 redis-server redis-tools prometheus \
	python3-selenium chromium chromium-driver firefox-esr fonts-dejavu-core
PACKAGES_test += libjemalloc2 libtcmalloc-minimal4
PACKAGES_test += musl-tools libboost-context-dev $(if $(filter x86_64,$(ARCH)),libc6-i386)
PHP_FPM := $(call by_release,php8.2-fpm,php8.4-fpm)
PACKAGES_test += php-cli php-dev $(PHP_FPM) libfcgi-bin libperl-dev ruby
# Debian 13 has no ClickHouse, so its tests are skipped there.
PACKAGES_test += $(call by_release,libdebuginfod1 clickhouse-server clickhouse-client,libdebuginfod1t64)
PACKAGES_test-bpf := $(CLANG_VERSIONS:%=clang-%) jq python3
PACKAGES_test-real := debian-archive-keyring qemu-system-x86 busybox-static cpio jq mawk python3
PACKAGES_test-vm := $(PACKAGES_test-bpf) $(PACKAGES_test-real) qemu-system-arm lld
PACKAGES_bench := $(PACKAGES_test) bpftrace time ffmpeg x264 python3-numpy libopenblas0-pthread \
	postgresql ripgrep zstd lz4 lua5.4 gawk php-excimer php-parser ruby-stackprof
PACKAGES_fuzz := libclang-rt-dev lld
PACKAGES_test-fuzz := $(PACKAGES_fuzz)
# Node.js from elsewhere than Debian brings its own npm, and conflicts with Debian's.
PACKAGES_lint := clang-format clang-tidy shellcheck libcmocka-dev python3-dev pkg-config pyflakes3 \
	php-dev libperl-dev default-jdk-headless \
	$(if $(shell command -v npm),,npm)

# Packages that would start a service. Tests start these servers themselves, on loopback.
SERVICE_PACKAGES := redis-server prometheus clickhouse-server postgresql $(PHP_FPM)

packages-%:
	@echo $(PACKAGES_$*)

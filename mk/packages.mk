# The Debian 12 packages that each job needs. `make packages-NAME` prints a list.

PACKAGES_libraries := libc6-dev libbpf-dev libdw-dev libelf-dev libiberty-dev libpfm4-dev \
	libprotobuf-c-dev libjansson-dev libcsv-dev libinih-dev liblzma-dev libxxhash-dev zlib1g-dev \
	libcurl4-openssl-dev libmicrohttpd-dev libncurses-dev

packages-%:
	@echo $(PACKAGES_$*)

# ktally as people deploy it, in emulated guests. `make test-systemd` installs and upgrades the
# package. `make test-deploy` also builds the image, and runs it under Podman and Kubernetes, which
# is too slow for CI. Both need root.

PACKAGES_test-systemd = $(PACKAGES_deb) debian-archive-keyring mmdebstrap e2fsprogs qemu-system-x86 \
	openssh-client bats git jq python3 systemd
PACKAGES_test-deploy = $(PACKAGES_test-systemd) buildah musl-tools openssl clickhouse-server

DEPLOY := $(BUILD)/deploy
DEPLOY_CACHE := $(or $(KT_VM_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ktally/vm)/deploy
# The oldest commit whose package must upgrade.
RELEASED := bfbdf04
# Guests see this folder as /srv.
DEPLOY_FILES := $(DEPLOY)/files
DEPLOY_PROGRAMS := $(addprefix $(DEPLOY_FILES)/bin/,top_spin tally_steps jit)

SYSTEMD_NEEDS := server-machine $(DEPLOY_FILES)/released.deb $(DEPLOY_PROGRAMS)

CI_GOALS += test-systemd

.PHONY: test-systemd test-deploy server-machine node-machine images

test-systemd: $(SYSTEMD_NEEDS)
	@$(BATS) --filter-tags !slow tests/deploy/systemd.bats

test-deploy: $(SYSTEMD_NEEDS) node-machine images
	@$(BATS) tests/deploy

# A guest has no network, so the libraries that the package depends on are installed beforehand.
server-machine: $(DEPLOY_FILES)/ktally.deb
	@tests/deploy/make-machine.sh $(DEPLOY_CACHE) $(DEPLOY)/server nodejs \
		$$(dpkg-deb -f $< Depends | sed 's/([^)]*)//g; s/,/ /g')

node-machine:
	@$(MAKE) --no-print-directory conda CONDA_LIST=tests/deploy/conda.txt
	@tests/deploy/make-machine.sh $(DEPLOY_CACHE) $(DEPLOY)/node podman crun containerd runc \
		containernetworking-plugins iptables ca-certificates curl

images: $(DEPLOY_PROGRAMS) $(DEPLOY_FILES)/bin/top_spin-musl
	@tests/deploy/make-images.sh $(DEPLOY_CACHE)/images $(DEPLOY_FILES)/bin $(DEPLOY)/images

$(DEPLOY_FILES)/ktally.deb: $(BUILD)/ktally $(wildcard packaging/debian/* packaging/systemd/*) mk/install.mk
	@mkdir -p $(@D)
	@$(MAKE) --no-print-directory deb DEB_DIR=$(DEPLOY)
	@mv $(DEPLOY)/ktally_*.deb $@

$(DEPLOY_CACHE)/$(RELEASED).deb:
	@$(RM) -r $(DEPLOY)/released && mkdir -p $(@D) $(DEPLOY)/released
	git archive $(RELEASED) | tar -x -C $(DEPLOY)/released
	$(MAKE) -C $(DEPLOY)/released BUILD=build CFLAGS=-O0 WERROR= deb
	@mv $(DEPLOY)/released/build/ktally_*.deb $@ && $(RM) -r $(DEPLOY)/released

$(DEPLOY_FILES)/released.deb: $(DEPLOY_CACHE)/$(RELEASED).deb
	@install -D -m 644 $< $@

$(DEPLOY_FILES)/bin/%: $(BUILD)/workloads/%
	@install -D $< $@

$(BUILD)/workloads/jit: tests/inputs/jit/jit.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_CFLAGS) -o $@ $<

$(BUILD)/workloads/top_spin-musl: tests/inputs/workloads/top_spin.c
	@mkdir -p $(@D)
	musl-gcc $(WORKLOAD_CFLAGS) -o $@ $<

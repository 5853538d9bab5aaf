# `make conda` installs the programs of tests/conda.txt, with micromamba. Without them, the tests
# that need one are skipped.

KT_CONDA ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ktally/conda
export KT_CONDA
CONDA_LIST ?= tests/conda.txt

.PHONY: conda
conda:
	@grep '^[a-z]' $(CONDA_LIST) | while read -r name version; do \
		folder='$(KT_CONDA)'/$$name-$$version; \
		[ -d "$$folder/bin" ] || micromamba create -q -y -p "$$folder" --override-channels \
			-c conda-forge "$$name=$$version" </dev/null || { $(RM) -r "$$folder"; exit 1; }; \
	done

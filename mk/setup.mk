# `make setup GOAL` installs the packages that GOAL needs, and then makes it.
CHECK_LIBRARIES = scripts/check-libraries.sh "$(PKG_CONFIG)" $(LIBRARIES)
SETUP_LISTS := $(if $(filter-out setup all demo install deb,$(MAKECMDGOALS)),test) $(filter test-vm bench,$(MAKECMDGOALS))

.PHONY: setup check-libraries

setup:
	scripts/install-packages.sh build
	@$(CHECK_LIBRARIES)
	$(if $(strip $(SETUP_LISTS)),scripts/install-packages.sh $(SETUP_LISTS))

ifneq ($(filter setup,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

check-libraries:
	@$(CHECK_LIBRARIES)

# Everything that uses a library waits for the BPF objects, through the header that is made from them.
$(BPF_OBJECTS): | check-libraries

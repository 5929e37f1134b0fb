# Installing: the packages that spperf needs (`make setup`), and spperf itself (`make install`, `make uninstall` and
# `make deb`). See docs/installing.md.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
INCLUDEDIR ?= $(PREFIX)/include
LIBDIR ?= $(PREFIX)/lib
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/spperf
ZSHDIR ?= $(DATADIR)/zsh/site-functions
INSTALL ?= install
DEB_FOLDER ?= $(BUILD)

INSTALL_DATA = $(INSTALL) -D -m 644
# A staged or unprivileged installation cannot, and need not, refresh the loader's cache.
REFRESH_LOADER = $(if $(DESTDIR),,[ "$$(id -u)" -ne 0 ] || PATH="$$PATH:/sbin" ldconfig)
# Escapes the spaces in a path, because pkg-config splits its values at unescaped spaces.
pc_path = $(subst $() ,\ ,$(1))

# The lists in packages/ that the goals on the command line need, besides build.txt.
SETUP_LISTS := $(if $(filter-out setup all demo install deb,$(MAKECMDGOALS)),test) $(filter test-vm bench,$(MAKECMDGOALS))

.PHONY: setup install uninstall deb

# `make setup GOAL` installs the packages that GOAL needs, and then makes GOAL.
setup:
	scripts/install-packages.sh build
	@$(CHECK_LIBRARIES)
	$(if $(strip $(SETUP_LISTS)),scripts/install-packages.sh $(SETUP_LISTS))

ifneq ($(filter setup,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

install: all
	$(INSTALL) -D -m 755 $(BUILD)/spperf "$(DESTDIR)$(BINDIR)/spperf"
	$(INSTALL_DATA) -t "$(DESTDIR)$(INCLUDEDIR)" include/spperf.h
	$(INSTALL_DATA) -t "$(DESTDIR)$(LIBDIR)" $(BUILD)/$(PROBE_SONAME) $(BUILD)/libspperf.a
	ln -sf $(PROBE_SONAME) "$(DESTDIR)$(LIBDIR)/libspperf.so"
	printf '%s\n' 'prefix=$(call pc_path,$(PREFIX))' 'includedir=$(call pc_path,$(INCLUDEDIR))' \
		'libdir=$(call pc_path,$(LIBDIR))' '' 'Name: spperf' 'Description: Span markers for the spperf profiler' \
		'Version: $(VERSION)' 'Cflags: -I$${includedir}' 'Libs: -L$${libdir} -lspperf' | \
		$(INSTALL_DATA) /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/spperf.pc"
	umask 022 && $(BUILD)/spperf __manual "$(DESTDIR)$(MANDIR)/man1"
	$(INSTALL_DATA) completions/spperf.bash "$(DESTDIR)$(DATADIR)/bash-completion/completions/spperf"
	$(INSTALL_DATA) -t "$(DESTDIR)$(ZSHDIR)" completions/_spperf
	$(INSTALL_DATA) -t "$(DESTDIR)$(DATADIR)/fish/vendor_completions.d" completions/spperf.fish
	$(INSTALL_DATA) LICENSE "$(DESTDIR)$(DOCDIR)/copyright"
	$(REFRESH_LOADER)

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/spperf" "$(DESTDIR)$(INCLUDEDIR)/spperf.h" \
		$(foreach file,$(PROBE_SONAME) libspperf.so libspperf.a pkgconfig/spperf.pc,"$(DESTDIR)$(LIBDIR)/$(file)") \
		"$(DESTDIR)$(MANDIR)/man1/spperf.1" "$(DESTDIR)$(MANDIR)/man1/"spperf-*.1 \
		"$(DESTDIR)$(DATADIR)/bash-completion/completions/spperf" "$(DESTDIR)$(ZSHDIR)/_spperf" \
		"$(DESTDIR)$(DATADIR)/fish/vendor_completions.d/spperf.fish" "$(DESTDIR)$(DOCDIR)/copyright"
	[ ! -d "$(DESTDIR)$(DOCDIR)" ] || rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(DOCDIR)"
	$(REFRESH_LOADER)

deb: all
	MAKE="$(MAKE)" scripts/build-deb.sh $(VERSION) "$(DEB_FOLDER)"

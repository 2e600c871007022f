# Tasks only: Meson does the building. All that they install stays in .tools/.
.PHONY: demo build test sanitize fuzz bench bundle lint clean
.DELETE_ON_ERROR:

PYTHON ?= python3
CONDA ?= $(firstword $(shell command -v micromamba; command -v mamba; command -v conda; true))

CARD := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -x '[0-9.]*' | head -n 1)
ARCHITECTURE ?= $(or $(subst .,,$(CARD)),90)

DEMO := $(CURDIR)/.tools/demo
TEST := $(CURDIR)/.tools/test
LINT := $(CURDIR)/.tools/lint

# The environment in which Python and Julia find the library of build folder $(1).
using = SORUS_LIBRARY="$(CURDIR)/$(1)/libsorus.so" PYTHONPATH="$(CURDIR)/bindings/python"
in_demo := PATH="$(DEMO)/bin:$$PATH"
in_test := PATH="$(TEST)/bin:$$PATH" $(call using,build/test) JULIA_DEPOT_PATH="$(CURDIR)/.tools/julia:"

demo: .tools/demo/ready
	$(in_demo) meson setup --reconfigure build/demo -Dtests=disabled -Dcuda=$(if $(CARD),auto,disabled)
	$(in_demo) meson compile -C build/demo
	$(in_demo) $(call using,build/demo) python examples/python/demo.py

build: .tools/test/ready
	$(in_test) meson setup --reconfigure build/test -Dtests=enabled -Dwerror=true -Darchitectures=$(ARCHITECTURE) \
	  -Dcmake_prefix_path="$(TEST)" -Dpkg_config_path="$(TEST)/lib/pkgconfig"
	$(in_test) meson compile -C build/test

test: build
	$(in_test) meson test -C build/test --print-errorlogs
	$(in_test) pytest -q
	$(in_test) julia --startup-file=no --project=bindings/julia bindings/julia/test/runtests.jl

# Unoptimised, which is much the quickest to build.
sanitized = $(in_test) meson setup --reconfigure build/$(1) -Dbuildtype=plain -Dcuda=disabled -Dtests=enabled \
  -Dcmake_prefix_path="$(TEST)" -Dpkg_config_path="$(TEST)/lib/pkgconfig"
SANITIZED_TESTS := --print-errorlogs --test-args=--reduced faults-cpu device-cpu core-cpu

sanitize: .tools/test/ready
	$(call sanitized,address) -Db_sanitize=address,undefined -Dcpp_args=-g1
	$(in_test) meson test -C build/address $(SANITIZED_TESTS)
	$(call sanitized,thread) -Db_sanitize=thread -Dcpp_args=-g1
	$(in_test) meson test -C build/thread $(SANITIZED_TESTS)

# The linters' clang, with the system's C library and GCC's C++ library.
CLANG = $(LINT)/bin/clang-22 --no-default-config --sysroot=/ -Qunused-arguments \
  --gcc-install-dir=$(dir $(shell gcc -print-libgcc-file-name))
FUZZ_SECONDS ?= 1200

fuzz: .tools/test/ready .tools/lint/ready
	CC="$(CLANG)" CXX="$(CLANG) --driver-mode=g++" $(call sanitized,fuzz) -Db_sanitize=address,undefined \
	  -Db_lundef=false -Dcpp_args="-g1 -fsanitize=fuzzer-no-link"
	$(in_test) meson compile -C build/fuzz fuzz
	mkdir -p build/fuzz/corpus
	cd build/fuzz && UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	  test/fuzz/fuzz corpus -max_total_time=$(FUZZ_SECONDS) -max_len=64 -len_control=0 -timeout=60

bench: build
	$(in_test) python test/bench/overhead.py
	$(in_test) python test/bench/hinge.py
	$(if $(CARD),$(in_test) meson compile -C build/test cub_peer)
	$(in_test) python test/bench/sort.py table lengths spreads
	$(in_test) python test/bench/points.py table spreads forms memory
	$(in_test) python test/bench/sparse.py table scaling
	$(in_test) python test/bench/sweep.py

# The binaries that test/gpu-host runs, for a machine that can install nothing.
bundle: build
	rm -rf build/bundle && mkdir -p build/bundle
	cd build/test && find . -type f -executable -not -path './meson-*' -exec cp --parents -t ../bundle {} +
	find build/bundle -type f -exec strip {} +

lint: build .tools/lint/ready
	PATH="$(LINT)/bin:$(TEST)/bin:$$PATH" .ci/lint

clean:
	rm -rf build

.tools/demo/ready:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "The demo needs Python 3.10 or later.")'
	$(PYTHON) -m venv "$(DEMO)"
	"$(DEMO)/bin/pip" install --quiet 'meson>=1.12' ninja 'apache-tvm-ffi>=0.1.16' numpy scikit-learn
	touch $@

.tools/test/ready: environment.yml
.tools/lint/ready: .ci/linters.yml
.tools/test/ready .tools/lint/ready:
	$(if $(CONDA),,$(error micromamba, mamba or conda must be on PATH, to install what $^ lists))
	rm -rf $(@D)
	"$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/$(@D)" --file $^
	touch $@

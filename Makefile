# Programs that the checks need are built or installed here, outside the clone.
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/winddown
PREFIX ?= /usr/local
DIST ?= dist
ARCHS ?= amd64 arm64
IMAGE ?= winddown:dev
SEED ?= 1
SEEDS ?= 10000
KUBELETS ?= 1.29.4 1.30.3 1.31.4 1.32.3 1.33.4 1.34.3
FUZZTIME ?= 1m

# What is built with the binary's own flags shares its compiled packages.
static = CGO_ENABLED=0 GOFLAGS='$(GOFLAGS) -trimpath'
node-test = path=$$(test/install-node $(TOOLS)) && PATH=$$path $(static) go test -count=1 -v
dist-tool = CGO_ENABLED=0 go -C tools/dist run -trimpath . -source '$(CURDIR)' -out '$(abspath $(DIST))' -archs '$(ARCHS)' -image '$(IMAGE)'

.PHONY: build test test-apiserver lint e2e e2e-slow e2e-release e2e-kind e2e-vm conformance matrix soak fuzz generate docs manifests bench install dist image push

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/winddown

# Needs only Go: no root, no cluster and no container runtime.
test:
	go test $(TESTFLAGS) ./...
	go -C tools/dist test $(TESTFLAGS) ./...

# Needs no root. The tests mostly wait, so they run side by side.
test-apiserver:
	path=$$(test/install-kubernetes $(TOOLS)) && PATH=$$path $(static) go test -count=1 -parallel 3 -tags apiserver -run '$(RUN)' ./test/apiserver

lint:
	$(static) go -C tools/lint build -o $(TOOLS)/bin/ tool
	$(static) $(TOOLS)/bin/golangci-lint run
	$(static) go vet -tags apiserver,e2e,release,kind,vm,conformance,man ./...
	cd tools/dist && $(static) $(TOOLS)/bin/golangci-lint run
	$(static) go -C tools/dist vet ./...
	$(static) go -C tools/actionlint tool actionlint $(abspath $(wildcard .github/workflows/*))

# Needs root. RUN=Runtime picks tests by name, and SIGNAL_PATH=cri the path.
e2e:
	$(node-test) -tags e2e -timeout 35m -run '$(RUN)' -skip '^TestSlow' ./test/e2e

# Needs root. It runs the tests named TestSlow, which wait out long timers or many boots.
e2e-slow:
	$(node-test) -tags e2e -timeout 60m -run '^TestSlow.*($(RUN))' ./test/e2e

# Needs root. It builds a release, and installs each of its files.
e2e-release:
	$(node-test) -tags e2e,release -timeout 30m -run '$(or $(RUN),TestRelease)' ./test/e2e

# Needs root. KIND_REGISTRY=1 uses Docker and kind's stock image.
e2e-kind:
	export KIND=1; $(node-test) -tags e2e,kind -timeout 30m -run TestKind ./test/e2e

# Needs root. It reboots a whole Debian machine under qemu, without KVM.
e2e-vm:
	system=$$(test/install-vm $(TOOLS)) && $(node-test) -tags e2e,vm -timeout 30m -run TestVM ./test/e2e -vm-system "$$system"

# Needs root. PODS=1000 SEED=2 vary it.
conformance:
	$(node-test) -tags e2e,conformance -timeout 0 -run TestConformance ./test/e2e -pods $(or $(PODS),208) -seed $(SEED)

# Needs root. KUBELETS=1.30.3 and PODS=200 vary it, and RECORD=1 keeps what the
# containers logged for "make test". A kubelet that fails does not stop the others.
matrix:
	failed=; for version in $(KUBELETS); do \
		export KUBELET_VERSION=$$version; \
		$(node-test) -tags e2e,conformance -timeout 0 -run TestConformance ./test/e2e -pods $(or $(PODS),24) -seed $(SEED) \
			$(if $(RECORD),-record '$(CURDIR)/cmd/winddown/testdata/kubelets') || failed="$$failed $$version"; \
	done; [ -z "$$failed" ] || { echo "failed on kubelet$$failed"; exit 1; }

# Seeded faults, with the race detector.
# .ci/run says why it takes one thread.
soak:
	go test -race -cpu 1 -count=1 -timeout 0 -run TestFaults ./internal/shutdown -seeds $(SEEDS) -first-seed $(SEED)

fuzz:
	for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		go test -run '^$$' -fuzz . -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $$(dirname $$file) || exit; \
	done

# The generated parts of docs/, one package at a time, as they share a file.
docs:
	$(static) go test -p 1 -run TestTheManual ./cmd/winddown ./internal/agent ./internal/controller -update

# The custom resources' definitions and DeepCopy methods. "make manifests" comes next.
generate:
	$(static) go -C tools/generate build -o $(TOOLS)/bin/ tool
	$(TOOLS)/bin/controller-gen object paths=./internal/api/...
	$(TOOLS)/bin/controller-gen crd:allowDangerousTypes=true paths=./internal/api/resource output:crd:dir=deploy/chart/resources

# Needs helm.
manifests:
	deploy/generate

bench:
	go test -run '^$$' -bench . -benchmem ./cmd/winddown ./internal/shutdown
	$(node-test) -tags e2e -timeout 2h -run '^$$' -bench . -benchtime 3x ./test/e2e

# Run "make build" first, as yourself.
install:
	install -D bin/winddown $(DESTDIR)$(PREFIX)/bin/winddown
	ln -sf winddown $(DESTDIR)$(PREFIX)/bin/kubectl-winddown
	cd systemd/units && find . -type f -exec install -D -m 644 {} $(abspath $(DESTDIR)/etc/systemd)/{} \;

# Binaries, tarballs, packages, the image and checksums. It empties dist/ first,
# but no other DIST.
dist:
	rm -rf $(filter dist,$(DIST))
	$(dist-tool) release

image push:
	$(dist-tool) $@

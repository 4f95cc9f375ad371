PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/numbers-onnx
WEB := examples/web/node_modules
PARALLEL ?= -n 2 --dist loadfile

.PHONY: setup sockeye demo test test-slow test-install test-lowest test-network test-web test-gpu runtimes toolkits verify mutations lint bench bench-gpu

# Each target installs only the extras that it needs, and again only when the pins change.
# The package is compiled here, or with PYTHONDONTWRITEBYTECODE each process would do it anew.
$(VENV)/.with-%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[$(subst +,$(COMMA),$*)]'
	$(BIN)/python -m compileall -q mx2onnx
	touch $@
COMMA := ,

setup: $(VENV)/.with-cpu+mxnet+forecast+test+lint+bench+openvino+serve

demo: $(VENV)/.with-cpu+mxnet
	$(BIN)/mx2onnx convert models/numbers -o $(DEMO) --force
	printf 'three hundred and forty-two\nnineteen thousand and seven\n' | $(BIN)/mx2onnx translate $(DEMO)

test: $(VENV)/.with-cpu+mxnet+forecast+test
	$(BIN)/python -m pytest tests -m 'not network and not slow' $(PARALLEL)

test-slow: $(VENV)/.with-cpu+mxnet+test
	$(BIN)/python -m pytest tests -m slow $(PARALLEL)

# onnxruntime and onnxruntime-gpu overwrite each other, so the GPU has an environment of its own.
.venv-gpu/.with-gpu: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet -c constraints.txt -e '.[gpu,mxnet,test,bench]' 'onnxruntime-gpu[cuda,cudnn]' nvidia-cublas-cu12
	touch $@

test-gpu: .venv-gpu/.with-gpu
	.venv-gpu/bin/python -m pytest tests/runtime/test_static.py tests/runtime/test_cuda.py tests/optimizing/test_float16.py --device cuda

# Installs the last commit on Python 3.11 and 3.13 without MXNet, and uses it outside the checkout.
test-install:
	.ci/install

# Runs the demo of the last commit on the lowest declared version of every dependency.
test-lowest:
	.ci/lowest

# Downloads trained BERT, DistilGPT2 and ResNet weights from Hugging Face, about 0.8 GB.
test-network: $(VENV)/.with-cpu+mxnet+test $(VENV)/gluoncv
	$(BIN)/python -m pytest tests/network -m network

# Translates with the exported demo model under Node, on onnxruntime-web.
test-web: demo $(WEB)
	.ci/web $(BIN)/mx2onnx $(DEMO)

# GluonCV needs older packages than mx2onnx does, so it gets a folder of its own.
$(VENV)/gluoncv: $(VENV)/.with-cpu+mxnet
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $@ gluoncv==0.10.5.post0 scipy==1.11.4 pandas==2.1.4 pytz six opencv-python-headless==4.8.1.78 yacs autocfg scikit-image pillow matplotlib portalocker pyyaml
	touch $@

# The GluonTS that forecasts are compared with. It is older than the extra's, so it gets a folder.
$(VENV)/gluonts: $(VENV)/.with-cpu+mxnet
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $@ gluonts==0.14.4 pandas==2.1.4 toolz pytz six python-dateutil tzdata
	touch $@

# Sockeye loads only models of its own minor version, so each version gets a folder.
SOCKEYE := $(addprefix $(VENV)/sockeye/,1.18.106 2.1.16 2.2.8 2.3.24)
sockeye: $(SOCKEYE)
$(SOCKEYE): | $(VENV)/.with-cpu+mxnet+test
	$(BIN)/python -m pip install --quiet --no-deps --target $@ -c constraints.txt sockeye==$(@F) portalocker

# Older runtimes, which exports are run in. onnxruntime 1.15 has no build for Python 3.12.
$(VENV)/runtimes: | $(VENV)/.with-cpu+mxnet
	$(BIN)/python -m pip install --quiet --no-deps --target $@ opencv-python-headless==4.14.0.94 'onnxruntime==1.15.1; python_version < "3.12"'

$(WEB): examples/web/package-lock.json
	npm ci --prefix examples/web --ignore-scripts --no-audit --no-fund

# Writes docs/runtimes.md.
runtimes: $(VENV)/.with-cpu+mxnet+test+openvino+serve $(VENV)/gluoncv $(VENV)/runtimes $(WEB)
	$(BIN)/python -m verify.runtimes build/runtimes

# All that `verify` compares with.
toolkits: $(VENV)/.with-cpu+mxnet+forecast+test+bench+openvino+serve $(VENV)/gluoncv $(VENV)/gluonts $(VENV)/runtimes $(SOCKEYE)

verify: toolkits
	MX2ONNX_REQUIRE_TOOLKITS=1 $(BIN)/python -m pytest verify $(PARALLEL)

mutations: $(VENV)/.with-cpu+mxnet+test
	$(BIN)/python -m verify.mutations

lint: $(VENV)/.with-cpu+mxnet+lint
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs every benchmark, or some: make bench ONLY='translation scaling'.
bench: $(VENV)/.with-cpu+mxnet+bench $(VENV)/sockeye/2.3.24 $(VENV)/gluoncv
	$(BIN)/python -m benchmarks $(ONLY)

# CTranslate2 loads CUDA 12's cuBLAS, and looks for it on the library path alone.
bench-gpu: .venv-gpu/.with-gpu
	LD_LIBRARY_PATH="$$(echo $(CURDIR)/.venv-gpu/lib/python3*/site-packages/nvidia/cublas/lib)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" \
	BENCH_DEVICE=cuda .venv-gpu/bin/python -m benchmarks real_text bert training

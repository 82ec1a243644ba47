# Needs only Python 3.11 or later. Everything is installed inside this folder, from the lock file.
PYTHON ?= python3
UV := .uv/bin/uv
RUN := $(UV) run --locked --python $(PYTHON)

.PHONY: demo test test-all manual lint wheel peers bench bench-all

demo: $(UV)
	$(RUN) --no-dev estimand train demo

test: $(UV)
	$(RUN) pytest -n 2 -m "not slow"

test-all: $(UV)
	$(RUN) pytest -n 2

# The examples and the commands of the manual that are too slow for `test`.
manual: $(UV)
	$(RUN) pytest -n 2 -m slow -k "manual or example"

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

# Installs a built wheel as users do, without extras and outside the checkout, and does the main job.
wheel: $(UV)
	.ci/wheel "$(CURDIR)/$(UV)" "$(PYTHON)"

# Compares with PyTorch libraries, and downloads DINOv2.
peers: $(UV)
	$(RUN) --group peers pytest tests/peers

# Every command beside its peer. It needs no data, downloads DINOv2, and takes half an hour.
bench: $(UV)
	$(RUN) --group peers python benchmarks/whole_jobs.py

# The rest of docs/benchmarks.md. MNIST and FASHION each hold four IDX files. It takes nine hours.
bench-all: $(UV)
	@test -d "$(MNIST)" -a -d "$(FASHION)" -a -d "$(POSTERIORDB)" -a -e "$(CIFAR)" -a -e "$(CIFAR_JPEG)" -a -e "$(DSPRITES)" || { echo "Usage: make bench-all MNIST=folder FASHION=folder POSTERIORDB=folder CIFAR=images CIFAR_JPEG=images DSPRITES=file"; exit 2; }
	$(RUN) --group peers python benchmarks/training_step.py
	$(RUN) --group peers python benchmarks/time_to_quality.py "$(MNIST)" "$(FASHION)"
	$(RUN) python benchmarks/mnist_likelihood.py "$(MNIST)"
	$(RUN) python benchmarks/priors.py "$(MNIST)" "$(FASHION)"
	$(RUN) --group peers python benchmarks/gradient_peers.py "$(MNIST)"
	$(RUN) python benchmarks/gradient_overhead.py "$(MNIST)"
	$(RUN) python benchmarks/discrete_vaes.py "$(MNIST)"
	$(RUN) python benchmarks/posteriors.py "$(POSTERIORDB)"
	$(RUN) python benchmarks/posterior_scale.py
	$(RUN) --group peers python benchmarks/score_speed.py
	$(RUN) --group peers python benchmarks/feature_speed.py
	$(RUN) python benchmarks/score_sanity.py "$(CIFAR)" "$(CIFAR_JPEG)"
	$(RUN) python benchmarks/score_errors.py
	$(RUN) python benchmarks/local_features.py "$(MNIST)" "$(FASHION)" "$(CIFAR)"
	$(RUN) python benchmarks/annealing.py "$(MNIST)"
	$(RUN) python benchmarks/gan_stability.py "$(MNIST)"
	$(RUN) python benchmarks/gan_stability.py "$(MNIST)" 10000
	$(RUN) python benchmarks/gan_stability.py "$(FASHION)"
	$(RUN) python benchmarks/few_labels.py "$(MNIST)" 1.5
	$(RUN) python benchmarks/conditional_samples.py "$(MNIST)" 2
	$(RUN) --group peers python benchmarks/model_choice.py "$(FASHION)" 3 torch-dcgan:10 gan:5 vae mmd-vae hierarchical-vae sequential-vae
	$(RUN) python benchmarks/latent_speed.py
	$(RUN) python benchmarks/cluster_count.py
	$(RUN) python benchmarks/disentangling.py "$(DSPRITES)" 10 beta-tc-vae vae
	$(RUN) python benchmarks/compression.py "$(MNIST)" 12 4
	$(RUN) --group peers python benchmarks/policy_speed.py 100000 3 CartPole-v1 Pendulum-v1 Acrobot-v1 MountainCar-v0 Hopper-v5 Walker2d-v5
	$(RUN) python benchmarks/policy_speed.py 1000000 3 Hopper-v5 HalfCheetah-v5 --alone
	$(RUN) python benchmarks/study_overhead.py "$(MNIST)"
	$(RUN) python benchmarks/created_equal.py "$(MNIST)" "$(FASHION)" runs/created-equal

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet "uv>=0.14,<1"

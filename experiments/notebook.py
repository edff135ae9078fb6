# %% [markdown]
# # A tour of the Python interface
#
# Each `# %%` starts a cell, which VS Code, Spyder and Jupytext open as a notebook. It also runs
# as a script, and writes under `runs/`.

# %%
import testbed

site = {"fabric": "single", "servers": 2, "nic": "400Gbps"}
metro = {"between": ["east", "west"], "rate": "400Gbps", "distance": "20km", "buffer": "4bdp"}
checkpoint = {"kind": "flow", "from": "east/*", "to": "west/0", "until": "gradients"}
scenario = {
    "version": 2,
    "scale": {"shrink": 32},
    "sites": {"east": site, "west": site},
    "dci": {"metro": metro},
    "workloads": {
        "gradients": {"kind": "all_reduce", "size": "64MB", "iterations": 2, "start": "3ms"},
        "checkpoint": checkpoint | {"transport": "tcp", "cc": "reno"},
    },
}
print(*testbed.check(scenario), sep="\n")

# %% [markdown]
# ## Run it
#
# The summary is a dict, and every table is a DataFrame.

# %%
before = testbed.run(scenario)
print(before.iterations)
print(before.queues.nlargest(1, "depth_max_bytes")[["port", "depth_max_bytes", "drops"]])

# %% [markdown]
# ## Ask why, and try the advice

# %%
diagnosis = before.summary["diagnosis"]["gradients"]
print(diagnosis["sentence"])

after = testbed.run(scenario, set=diagnosis["findings"][0]["set"])
times_ms = [run.summary["workloads"]["gradients"]["time_s"] * 1000 for run in (before, after)]
print("The all-reduce went from {:.2f} ms to {:.2f} ms.".format(*times_ms))

# %% [markdown]
# ## Vary something
#
# A sweep gives one row for each run. `testbed.compare` would add a verdict over several seeds.

# %%
distances = {"dci.metro.distance": ["10km", "100km"]}
table = testbed.sweep(scenario, distances, set=diagnosis["findings"][0]["set"])
print(table[["dci.metro.distance", "gradients.time_s", "checkpoint.goodput_bps"]])

# %% [markdown]
# ## Keep the figures

# %%
page, *figures = testbed.draw_report(before.directory, figures="svg")
print(f"Open {page}. Beside it are {len(figures)} figures.")

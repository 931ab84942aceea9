"""mini-swe-agent, with a thread for each trial as in its own batch runner.

To its advantage, it has no sandbox, and saves a trajectory once where `mini` does at every step.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import litellm.cost_calculator  # noqa: F401  (it expects this loaded, and litellm loads it lazily)
import yaml
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel

url, model, trials, parallel = sys.argv[1:3] + [int(it) for it in sys.argv[3:]]
prompts = yaml.safe_load((package_dir / "config/mini.yaml").read_text())["agent"]


def trial(number):
    agent = DefaultAgent(
        LitellmModel(model_name=f"openai/{model}", model_kwargs={"api_base": url, "api_key": "x"}),
        LocalEnvironment(),
        system_template=prompts["system_template"],
        instance_template=prompts["instance_template"],
        cost_limit=0,
    )
    ending = agent.run("Run the commands.")
    agent.save(Path(f"{number}.json"))
    return ending["exit_status"]


with ThreadPoolExecutor(parallel) as pool:
    assert list(pool.map(trial, range(trials))) == ["Submitted"] * trials
